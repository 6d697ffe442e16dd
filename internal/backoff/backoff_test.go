package backoff

import (
	"testing"
	"time"
)

func TestDelaysDoubleUpToTheLimit(t *testing.T) {
	policy := Policy{First: 3 * time.Second, Max: 20 * time.Second}
	var delay Delay
	for attempts, want := range []time.Duration{3, 6, 12, 20, 20} {
		want *= time.Second
		if next, after := delay.Next(policy), policy.After(attempts); next != want || after != want {
			t.Errorf("after %d attempts Next gives %v and After %v, want %v", attempts, next, after, want)
		}
	}
	if got := policy.After(1000); got != policy.Max {
		t.Errorf("after 1000 attempts the delay is %v", got)
	}
}
