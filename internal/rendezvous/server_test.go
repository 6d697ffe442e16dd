package rendezvous

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"testing"
)

func TestMissingRanksAreListedInRuns(t *testing.T) {
	r := roster{owner: identity{Size: 9}, members: map[int]identity{0: {}, 2: {}, 6: {}}}
	if got := r.missing(); got != "ranks 1, 3-5, 7-8 of 9 are missing" {
		t.Error(got)
	}
	r.owner.Size = 1000
	for rank := 0; rank < 1000; rank += 2 {
		r.members[rank] = identity{}
	}
	if got := r.missing(); !strings.HasSuffix(got, "37, 39 and more, 500 in all, of 1000 are missing") {
		t.Error(got)
	}
}

// A replyChecker is an endpoint that only checks what is sent.
type replyChecker struct {
	Endpoint
	t *testing.T
}

func (replyChecker) Monitor(int) {}

func (replyChecker) Gone(int) bool { return false }

func (c replyChecker) Send(_ context.Context, _ int, data []byte) error {
	if err := json.Unmarshal(data, new(reply)); err != nil {
		c.t.Errorf("the server has sent %q: %v", data, err)
	}
	return nil
}

// FuzzServer takes lines that each hold a peer's byte and its request, or only the byte if the peer goes.
func FuzzServer(f *testing.F) {
	const hellos = `a{"op":"hello","who":{"size":2}}` + "\n" + `b{"op":"hello","who":{"rank":1,"size":2}}` + "\n"
	f.Add([]byte(hellos + `a{"op":"barrier","puts":{"k":"AA=="}}` + "\n" + `b{"op":"get","key":"k"}` + "\n" + `a{"op":"bye"}` + "\nb"))
	f.Add([]byte(hellos + `c{"op":"hello","who":{"rank":1,"size":2}}` + "\n" + `a{"op":"expire"}`))
	f.Fuzz(func(t *testing.T, lines []byte) {
		s := newServer("n1:7400", identity{Size: 2})
		defer s.cancel()
		s.endpoint = replyChecker{t: t}
		for line := range bytes.SplitSeq(lines, []byte("\n")) {
			if len(line) == 1 {
				s.onGone(int(line[0]))
			} else if len(line) > 1 {
				s.handle(int(line[0]), line[1:])
			}
		}
		s.sends.Wait()
		for rank, who := range s.roster.members {
			if rank < 0 || rank > 1 || who.Size != 2 || who.Job != "" {
				t.Errorf("%+v has been admitted", who)
			}
		}
	})
}
