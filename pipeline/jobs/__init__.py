"""Kept only for the imports in copies of release 1's DAG files."""
