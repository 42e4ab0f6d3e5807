"""Physical models: equations as a plant, the Kalman filters on them, and derived quantities.

- `equations` is the block, and `stepping` moves its states on, for filters and fits too.
- `filtering` is what all three filters do with their mean and its covariance, and `state_filter`
  their ports. `linear_filter` and `nonlinear_filters` add the model, the UKF's by `sigma_points`.
"""
