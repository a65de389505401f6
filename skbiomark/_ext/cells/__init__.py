"""Kernels for grouping cells, their order statistics and their close pairs."""
