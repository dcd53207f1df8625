"""Measurements for sizing a deployment, on simulated data in temporary folders."""
