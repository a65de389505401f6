"""Model formulas: their syntax, and their columns."""
