package feedquota

import "time"

const workerIdleTime = time.Second

// workers reuses goroutines. A new one would grow its stack several times on its way through go-redis.
type workers chan func()

func (w workers) do(job func()) {
	select {
	case w <- job:
	default:
		go w.work(job)
	}
}

func (w workers) work(job func()) {
	idle := time.NewTicker(workerIdleTime)
	defer idle.Stop()
	job()
	for busy := true; ; {
		select {
		case job = <-w:
			job()
			busy = true
		case <-idle.C:
			if !busy {
				return
			}
			busy = false
		}
	}
}
