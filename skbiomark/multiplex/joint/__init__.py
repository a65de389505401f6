"""The joint Bayesian model of curves and concentrations."""
