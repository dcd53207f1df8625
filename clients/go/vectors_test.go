package feedquota

import (
	"encoding/json"
	"log/slog"
	"os"
	"reflect"
	"testing"
)

var silentLog = newQuietLog(slog.New(slog.DiscardHandler))

// cases reads one section of the vectors that all clients share.
func cases[Case any](t *testing.T, section string) []Case {
	t.Helper()
	var found []Case
	if err := json.Unmarshal(vectors(t)[section], &found); err != nil || len(found) == 0 {
		t.Fatalf("no %s cases: %v", section, err)
	}
	return found
}

func vectors(t *testing.T) (sections map[string]json.RawMessage) {
	t.Helper()
	text, err := os.ReadFile("../vectors.json")
	if err == nil {
		err = json.Unmarshal(text, &sections)
	}
	if err != nil {
		t.Fatal(err)
	}
	return sections
}

func expect(t *testing.T, about, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%+v: got %v, want %v", about, got, want)
	}
}

func TestBucketsPointsAndDraws(t *testing.T) {
	for _, c := range cases[struct {
		UserID            string `json:"user_id"`
		RequestID         string `json:"request_id"`
		Experiment        string
		Buckets, Bucket   int64
		Point, Draw, Salt int
		DailyDraw         int `json:"daily_draw"`
	}](t, "hashes") {
		expect(t, c, bucketOf(c.UserID, c.Buckets), c.Bucket)
		expect(t, c, pointOf(c.Experiment, c.UserID), c.Point)
		expect(t, c, pointOf(c.UserID, c.RequestID), c.Draw)
		expect(t, c, dailyDrawOf(c.UserID, c.Salt), c.DailyDraw)
	}
}

func TestBothRoundings(t *testing.T) {
	for _, c := range cases[struct {
		PageSize                                      int `json:"page_size"`
		Count                                         int
		Shares, Floors, Caps, Closest, Amounts, Draws []int
		Sampled                                       [][]int
	}](t, "rounding") {
		rules := bounds{c.PageSize, c.Floors, c.Caps}
		expect(t, c, rules.resized(c.Count).closest(c.Shares), c.Closest)
		expect(t, c, rules.project(c.Shares, c.Count), c.Amounts)
		for place, draw := range c.Draws {
			expect(t, c, sample(c.Amounts, draw), c.Sampled[place])
		}
	}
}

func TestShortSupply(t *testing.T) {
	for _, c := range cases[struct{ Shares, Counts, Limits, Served []int }](t, "supply") {
		expect(t, c, fitSupply(c.Counts, c.Shares, c.Limits), c.Served)
	}
}

func TestDefaultShares(t *testing.T) {
	for _, c := range cases[struct {
		Weights []float64
		Shares  []int
	}](t, "defaults") {
		expect(t, c, quantise(c.Weights), c.Shares)
	}
}

func TestWhichPointersAreUsable(t *testing.T) {
	for _, c := range cases[struct {
		About, Text string
		Usable      bool
	}](t, "pointers") {
		_, err := parsePointer(c.Text, "feedquota", silentLog)
		expect(t, c.About, err == nil, c.Usable)
	}
}

func TestSharesInContext(t *testing.T) {
	for _, c := range cases[struct {
		About              string
		Context            json.RawMessage
		Given              map[string]string
		Shares, Multiplied []int
		Usable             bool
	}](t, "contexts") {
		parsed, err := parseMultipliers(c.Context, len(c.Shares))
		multiplied, _ := inContext(c.Shares, parsed.users, c.Given)
		expect(t, c.About, []any{multiplied, err == nil}, []any{c.Multiplied, c.Usable})
	}
}

func TestFromValueToQuota(t *testing.T) {
	live, err := parsePointer(string(vectors(t)["pointer"]), "feedquota", silentLog)
	if err != nil {
		t.Fatal(err)
	}
	reader := Reader{log: silentLog}
	for _, c := range cases[struct {
		UserID     string  `json:"user_id"`
		RequestID  *string `json:"request_id"`
		Value      any
		Count      *int
		Available  map[string]int
		Context    map[string]string
		About, Arm string
		Counts     []int
		Source     Source
		Reason     Reason
		Unfilled   int
	}](t, "lookups") {
		p := page{available: c.Available, context: c.Context}
		if c.Count != nil {
			WithCount(*c.Count)(&p)
		}
		if c.RequestID != nil {
			WithRequestID(*c.RequestID)(&p)
		}
		quota := reader.quota(live, c.UserID, reader.interpret(c.UserID, reply{value: []any{c.Value, "1"}}), p)
		counts := []int{}
		for _, slot := range quota.Slots() {
			counts = append(counts, quota.Counts[slot])
		}
		got := []any{counts, quota.Source, quota.Reason, quota.Arm, quota.Unfilled}
		expect(t, c.About, got, []any{c.Counts, c.Source, c.Reason, c.Arm, c.Unfilled})
	}
}
