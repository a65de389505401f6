"""Summarize files piece by piece, in bounded memory."""
