"""Logs of what was shown as well as what was clicked."""
