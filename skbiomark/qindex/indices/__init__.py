"""The linear and nonlinear quantile indices."""
