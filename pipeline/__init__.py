"""Per-user modality quotas for content feeds."""
