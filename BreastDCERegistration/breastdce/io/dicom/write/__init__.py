"""Derived series."""
