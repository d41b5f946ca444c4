"""From one file to its frames and pixels."""
