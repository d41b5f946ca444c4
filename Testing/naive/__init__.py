"""Slow, plain twins of the compiled kernels, which share no code with them."""
