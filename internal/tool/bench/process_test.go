package bench

import (
	"strings"
	"testing"
)

func TestFirstFailureEndsTheGroup(t *testing.T) {
	g := (&Harness{ctx: t.Context()}).newGroup()
	defer g.close()
	g.start(placement{}, nil, nil, "/bin/sleep", "3600")
	g.start(placement{}, nil, []string{"REASON=broken"}, "/bin/sh", "-c", "echo $REASON >&2; exit 3")
	if err := g.wait(); err == nil || !strings.Contains(err.Error(), "broken") {
		t.Errorf("the error is %v", err)
	}
}
