"""The words that stand for a missing value."""

# Labels are compared as written, since "None", "-" and "Na" can name a phenotype or an analyte.
NO_LABEL = ("", "NA", "N/A", "#N/A", "NaN")
_PLACEHOLDERS = ("null", "none", "-", "--", "---", "*", "***", ".")
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#num!")
# In lower case.
NO_NUMBER = frozenset([*map(str.lower, NO_LABEL), *_PLACEHOLDERS, *_SPREADSHEET_ERRORS])
