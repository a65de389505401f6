"""Kernels for standard curves and the joint immunoassay model."""
