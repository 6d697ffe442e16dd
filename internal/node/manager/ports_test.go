package manager

import (
	"strings"
	"testing"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/proto/link"
)

// silentPorts makes a device bare, for a test that sends nothing.
type silentPorts struct{ device.Ports }

func TestOnlyTheHolderOfABarePortAddsKeysToIt(t *testing.T) {
	const port = 7400
	r := newRig(t)
	h := r.near
	h.device.Ports = silentPorts{}
	first, second := randomKey(), randomKey()
	holder, _ := h.enrol(first, port)
	for _, beside := range [][]byte{nil, second[:]} {
		if _, refusal := h.enrolAs(node.Enrolment{Port: port, Key: second[:], Beside: beside}); !strings.Contains(refusal, "in use") {
			t.Errorf("a stranger got %q", refusal)
		}
	}
	further, refusal := h.enrolAs(node.Enrolment{Port: port, Key: second[:], Beside: first[:]})
	if further == nil {
		t.Fatal(refusal)
	}
	refers := func(k key) bool { return h.ports[port].link.HasKey(link.KeyIDOf(k)) }
	if !refers(first) || !refers(second) {
		t.Error("the port does not answer for both keys")
	}
	holder.die()
	r.until("the port has only the second key", func() bool { return !refers(first) && refers(second) })
	further.die()
	r.until("the port is free", func() bool { return !h.taken(port) })
}
