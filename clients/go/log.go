package feedquota

import (
	"log/slog"
	"sync"
	"time"
)

const quietTime = 30 * time.Second

// quietLog warns from the request path, where one fault would otherwise be logged for each request.
type quietLog struct {
	logger   *slog.Logger
	mu       sync.Mutex
	loggedAt map[string]time.Time
}

func newQuietLog(logger *slog.Logger) *quietLog {
	return &quietLog{logger: logger, loggedAt: map[string]time.Time{}}
}

func (l *quietLog) warn(message string, attributes ...any) {
	l.mu.Lock()
	due := time.Since(l.loggedAt[message]) >= quietTime
	if due {
		l.loggedAt[message] = time.Now()
	}
	l.mu.Unlock()
	if due {
		l.logger.Warn("feedquota: "+message, attributes...)
	}
}
