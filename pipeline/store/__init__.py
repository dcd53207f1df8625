"""Quotas in Redis. Importing this package loads only redis and the standard library."""

from pipeline.store.quota import Quota
from pipeline.store.reader import QuotaReader

__all__ = ["Quota", "QuotaReader"]
