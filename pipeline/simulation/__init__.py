"""Simulated clicks, for the demo and benchmarks."""
