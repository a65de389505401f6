"""Censored regression of titers."""
