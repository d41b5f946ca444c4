"""Threads, compiling, limits and paths. Nothing here knows about breasts."""
