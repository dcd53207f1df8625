package feedquota

import (
	"context"
	"sync/atomic"
	"time"
)

// deadlines gives lookups that start close together one timer. A timer each would add a tenth to a lookup on loopback.
type deadlines struct {
	slack  time.Duration // how much earlier than asked a context may end
	latest atomic.Pointer[sharedDeadline]
}

type sharedDeadline struct {
	context.Context
	at time.Time
}

// borrowed ends with the shared deadline, and has the caller's values for the client's hooks.
type borrowed struct {
	*sharedDeadline
	values context.Context
}

func (b borrowed) Value(key any) any {
	return b.values.Value(key)
}

func (d *deadlines) bound(values context.Context, deadline time.Time) context.Context {
	shared := d.latest.Load()
	if shared == nil || shared.at.After(deadline) || deadline.Sub(shared.at) > d.slack {
		ending, release := context.WithDeadline(context.Background(), deadline)
		context.AfterFunc(ending, release)
		shared = &sharedDeadline{ending, deadline}
		d.latest.Store(shared)
	}
	return borrowed{shared, values}
}
