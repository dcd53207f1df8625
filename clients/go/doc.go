// Package feedquota reads feedquota's per-user quotas from Redis, for a mixing service.
//
// A lookup ends by its deadline and never fails because of Redis. When Redis has no answer, the quota is a fallback,
// and says why.
package feedquota
