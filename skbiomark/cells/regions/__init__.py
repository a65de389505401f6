"""Group a table's cells by subject and region."""
