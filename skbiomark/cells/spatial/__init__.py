"""Statistics of where the bright cells lie."""
