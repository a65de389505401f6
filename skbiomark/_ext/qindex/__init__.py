"""Kernels for penalised likelihoods, risk sets and splits."""
