package feedquota

import "fmt"

// PageOption describes the page that a lookup is for.
type PageOption func(*page)

type page struct {
	count        int
	requestID    string
	hasCount     bool
	hasRequestID bool
	available    map[string]int
	context      map[string]string
}

// WithCount sets the number of places, from 0 to MaxCount. Without it, the page has the published size.
func WithCount(count int) PageOption {
	return func(p *page) { p.count, p.hasCount = count, true }
}

// WithRequestID gives the page a draw of its own under sampled rounding, in place of the day's.
func WithRequestID(id string) PageOption {
	return func(p *page) { p.requestID, p.hasRequestID = id, true }
}

// WithAvailable limits the slots in short supply, as Quota.Within does.
func WithAvailable(available map[string]int) PageOption {
	return func(p *page) { p.available = available }
}

// WithContext gives what you know of the request by name, such as its surface. What is unknown is ignored.
func WithContext(values map[string]string) PageOption {
	return func(p *page) { p.context = values }
}

func newPage(options []PageOption) (page, error) {
	var p page
	for _, option := range options {
		option(&p)
	}
	if p.count < 0 || p.count > MaxCount {
		return p, fmt.Errorf("feedquota: the count must be from 0 to %d, not %d", MaxCount, p.count)
	}
	for slot, supply := range p.available {
		if supply < 0 {
			return p, fmt.Errorf("feedquota: the supply of %q must be 0 or more, not %d", slot, supply)
		}
	}
	return p, nil
}
