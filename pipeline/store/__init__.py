"""The reader, under the name that it first had."""

from feedquota_client import Quota, QuotaReader

__all__ = ["Quota", "QuotaReader"]
