"""The parameter that the simulators share."""

SIMULATOR_TERMS = """
random_state : int, RandomState or Generator, optional
    Seeds the draws. By default, each call gives new data.
"""
