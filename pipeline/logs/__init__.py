"""Any source of clicks as one table of events."""
