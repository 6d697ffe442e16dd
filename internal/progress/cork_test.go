package progress

import (
	"testing"
	"time"
)

// runCork plays a script as a Driver would, and returns what became of each send: s if it
// was sent at once, h if it was held, and f if it was flushed with all that were held.
//
//	a, b  a send to one of two peers, a microsecond after the last
//	A     a send to the first peer, with the promise that more follows
//	x     a send to the first peer that fails
//	w, p  a wait, and a poll
//	.     a pause of 10 µs
func runCork(c *cork, script string) (outcomes string) {
	var now time.Duration
	for _, step := range script {
		now += time.Microsecond
		switch step {
		case '.':
			now += 9 * time.Microsecond
			continue
		case 'p':
			c.endRun()
			c.endBurst()
			continue
		case 'w':
			c.endBurst()
			continue
		}
		peer := 0
		if step == 'b' {
			peer = 1
		}
		c.promise(step == 'A')
		if c.needsTime() {
			c.onStart(now)
		}
		held := c.moreFollows(peer)
		switch {
		case step == 'x':
		case c.onSent(peer):
			c.endBurst()
			c.onFlushed(now)
			outcomes += "f"
		case held:
			outcomes += "h"
		default:
			outcomes += "s"
		}
	}
	return outcomes
}

func TestCork(t *testing.T) {
	for _, c := range []struct {
		name, script, want string
		cautious           bool
	}{
		{name: "the first of a burst leaves", script: "aaa", want: "shh"},
		{name: "so does the first to each peer", script: "abab", want: "sshh"},
		{name: "a wait or a poll ends the burst", script: "aawaapaa", want: "shshsh"},
		{name: "time does not", script: "a...a", want: "sh"},
		{name: "a failed send does not count", script: "xaa", want: "sh"},

		{name: "four leave before any is held", cautious: true, script: "aaaaaa", want: "fffshh"},
		{name: "a poll ends the run", cautious: true, script: "aaaaapaa", want: "fffshff"},
		{name: "another goroutine's wait does not", cautious: true, script: "aaaaawaa", want: "fffshsh"},
		{name: "sparse sends are never held", cautious: true, script: "a.a.a.a.a.a", want: "ffffff"},
		{name: "a held send may take longer", cautious: true, script: "aaaaa.a", want: "fffshh"},
		{name: "a long pause ends the run", cautious: true, script: "aaaaa...a", want: "fffshf"},
		{name: "a promise holds until the last send", cautious: true, script: "AA...AAAaAa", want: "hhhhhfhf"},
	} {
		if got := runCork(&cork{cautious: c.cautious}, c.script); got != c.want {
			t.Errorf("%s: %q gives %q; want %q", c.name, c.script, got, c.want)
		}
	}
}
