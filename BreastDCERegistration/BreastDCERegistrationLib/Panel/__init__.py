"""The module's panel. Its sections share a `State`, and know nothing of one another."""
