"""Motion as a `Transform`, the B-spline that is one, and warping by it."""
