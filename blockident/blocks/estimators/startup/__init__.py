"""The start-up of the prediction-error estimators, which replays their first rows.

- `store` keeps those rows, and `regression_pass` fits them with C, D and F held fixed.
- `steps` proposes better values of those three, and `replay` keeps them only if they fit better.
- `precision` says when the estimate has settled, and `hand_over` gives it to the adaptation law.
"""
