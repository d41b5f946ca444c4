"""Grids, maps and pyramids, and the filters and interpolation on them."""
