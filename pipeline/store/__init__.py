"""Quotas in Redis. Importing this package loads only redis and the standard library."""

from pipeline.store.reader import Quota, QuotaReader

__all__ = ["Quota", "QuotaReader"]
