"""The online estimators.

Each is a predictor, which makes a row of a regression from every sample, joined to an adaptation
law, which takes that row and updates the estimate. `recursion.py` shows how the two are joined.

- The methods: `rls`, `arx`, `rpem` (ARMA, ARMAX, OE and BJ), `cararma`, `iml` and `miesg`.
- The laws: `least_squares` with `forgetting`, `kalman`, `window`, `gradient` and `user_law`.
- The laws that tune themselves: `bank` and `kalman_bank`, with `bank_noise` and `excitation`.
- What may follow any law that has a factor: `bounds`.
- The standard errors: `estimation_error`, with `residual_model`, `inflation` and `delta_method`.
- What the predictors share: `arx_predictor`, `rpem_predictor` and `noise_weighting`.
- How those with C, D or F are put together: `prediction_error`, with `startup`, `damping` and
  `input_rest`.
"""
