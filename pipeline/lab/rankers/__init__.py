"""Models that order the items of a list."""
