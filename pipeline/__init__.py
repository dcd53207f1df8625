"""Per-user modality quotas for content feeds."""

__version__ = "0.3.0"
