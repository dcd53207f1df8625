"""Runs a command in another process or on a cluster, and brings its answer back."""
