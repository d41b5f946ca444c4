"""Hayton 1999."""
