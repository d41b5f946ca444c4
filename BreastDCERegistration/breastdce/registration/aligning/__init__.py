"""Registering another contrast or another visit."""
