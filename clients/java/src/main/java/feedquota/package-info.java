/** Reads feedquota's per-user quotas from Redis, for a mixing service. See {@link QuotaReader}. */
package feedquota;
