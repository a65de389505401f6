"""Read what callers pass: parameters, tables, subjects, outcomes and covariates."""
