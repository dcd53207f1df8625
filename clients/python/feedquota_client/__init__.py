"""Reads feedquota's quotas from Redis, for a mixing service."""

from feedquota_client.async_reader import AsyncQuotaReader
from feedquota_client.quota import Quota
from feedquota_client.reader import QuotaReader
from feedquota_client.stats import Stats

__all__ = ["AsyncQuotaReader", "Quota", "QuotaReader", "Stats"]
