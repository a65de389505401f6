"""Run Markov chains to convergence, and keep their draws."""
