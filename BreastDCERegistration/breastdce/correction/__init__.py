"""A whole exam: each phase registered, judged and resampled."""
