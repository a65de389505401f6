"""Kernels and inline functions that two or more parts use."""
