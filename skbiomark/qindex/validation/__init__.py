"""Effects, tests and intervals of biomarkers."""
