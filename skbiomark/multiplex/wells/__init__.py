"""The wells table, its rules, and its nesting into a row per sample."""
