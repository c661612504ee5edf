"""How observations depend on the linear predictor."""
