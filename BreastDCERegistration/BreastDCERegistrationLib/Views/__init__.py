"""What the slice, plot and 3D views show."""
