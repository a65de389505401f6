"""How people and instruments write headings, numbers and missing values in delimited text."""
