"""Standard curves by least squares, back-fitting and plate quality."""
