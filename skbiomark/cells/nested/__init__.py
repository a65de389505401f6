"""Cells nested in a row per subject, and the pipeline steps that take them."""
