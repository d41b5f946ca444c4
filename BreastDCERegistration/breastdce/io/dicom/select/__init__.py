"""From frames to the phases of one exam."""
