"""The start-up of the prediction-error estimators, which replays their first rows.

On a slow plant the first linearisations are far from the truth, and a recursion that forgets them
throws away the few steps that there are. So the rows are stored, and two passes run over them. The
incumbent takes each new row, and is the estimate. The challenger starts from the first row with
another C, D and F, and takes many rows a sample. When it has caught up, the one with the lower cost
is the incumbent. The method is our own.

- `replay` does that at each sample, on the records in `state`.
- `store` keeps the rows, and `regression_pass` fits the `columns` that it makes of them.
- `challenger` runs and judges the challengers, and `steps` proposes their C, D and F.
- `settling` says when the estimate can be trusted, from its `precision`.
- `hand_over` writes the estimate where the adaptation law and the predictor will go on from it.
- `recheck` runs it all beside the recursion, after a prior or a change of the plant.
"""
