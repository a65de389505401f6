"""The tables of a vaccine report, and antibody landscapes."""
