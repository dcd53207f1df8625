"""One file per job. Only jobs read the whole settings."""
