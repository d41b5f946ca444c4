"""Finding the motion between two images. Each method is a `recipe` beside its stages, run by `coarse_to_fine`."""
