"""One row per subject: quantiles, means and shares."""
