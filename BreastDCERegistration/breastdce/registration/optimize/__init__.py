"""The Gauss-Newton solver, and the terms that several methods give it."""
