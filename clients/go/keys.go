package feedquota

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
)

const (
	keyFormat = 1
	marker    = "" // the field that every bucket has; no user id is empty
	allPoints = 10_000
	dailyDraw = "daily draw" // no experiment's name has a space, so the draw is independent of the arm
)

func pointerKey(namespace string) string {
	return namespace + ":{control}:pointer"
}

func bucketOf(userID string, buckets int64) int64 {
	return int64(crc32.ChecksumIEEE([]byte(userID))) % buckets
}

// pointOf is from 0 to 9,999, as if at random. It assigns users to arms, and seeds sampled rounding.
func pointOf(salt, text string) int {
	digest := sha256.Sum256([]byte(salt + ":" + text))
	return int(binary.BigEndian.Uint32(digest[:]) % allPoints)
}

// dailyDrawOf seeds sampled rounding where there is no request id. The salt is the arm's.
func dailyDrawOf(userID string, salt int) int {
	return (pointOf(dailyDraw, userID) + salt) % allPoints
}
