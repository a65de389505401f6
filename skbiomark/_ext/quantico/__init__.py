"""The kernel of the QUANTICO sampler."""
