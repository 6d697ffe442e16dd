package launch

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/pmi"
)

func wire(frames ...frame) []byte {
	var b bytes.Buffer
	for _, f := range frames {
		_ = f.writeTo(&b) // A buffer takes everything.
	}
	return b.Bytes()
}

func FuzzFrames(f *testing.F) {
	cfg := Config{Args: []string{"true"}}
	j, sites, err := cfg.plan()
	if err != nil {
		f.Fatal(err)
	}
	j.Env = []string{"A=\xff"}
	f.Add(wire(encode(kindAssign, assignment{Job: j, Sites: sites})))
	f.Add(wire(barrierFrames([]pmi.Pair{{Key: "k", Value: "v"}})...))
	f.Add(wire(frame{kind: kindStdout, body: []byte("x\n")}, frame{kind: kindCredit, body: []byte{1}}))
	f.Add(wire(encode(kindFailure, failuref(3, "x")), encode(kindDone, []HostReport{{Name: "a"}})))
	f.Fuzz(func(t *testing.T, data []byte) {
		var frames []frame
		for r := bytes.NewReader(data); ; {
			f, err := readFrame(r)
			if err != nil {
				break
			}
			frames = append(frames, f)
		}
		if !bytes.HasPrefix(data, wire(frames...)) {
			t.Fatal("the frames do not encode to what they were read from")
		}
		up := &agent{parent: newLink(t.Context(), io.Discard)}
		up.node = newNode(t.Context(), j, HostReport{}, up, [][]site{sites})
		_ = newLink(t.Context(), io.Discard).receive(bytes.NewReader(data), func(f frame) {
			_ = up.handle(up.children[0], f) // Refusing is fine, and panicking is not.
			if task, err := decodeAssignment(f); err == nil && task.Job.tick() <= 0 {
				t.Fatal("accepted a job without a heartbeat")
			}
		})
	})
}

func FuzzGreeting(f *testing.F) {
	f.Add("Welcome\n")
	f.Add(greeting[:5])
	f.Fuzz(func(t *testing.T, banner string) {
		if len(banner) > maxBanner/2 || strings.Index(banner+greeting, greeting) < len(banner) {
			t.Skip()
		}
		stream := bytes.NewBufferString(banner)
		_ = greet(stream) // A buffer takes everything.
		r := bufio.NewReader(stream)
		if noise, err := awaitGreeting(r); err != nil || string(noise) != banner || r.Buffered() > 0 {
			t.Fatalf("skipped %q: %v", noise, err)
		}
	})
}

func TestLinkRefusesAWaywardPeer(t *testing.T) {
	for _, c := range []struct {
		want string
		data []byte
	}{
		{"without credit", bytes.Repeat(wire(frame{kind: kindStdout, body: []byte("x")}), window+1)},
		{"never sent", wire(frame{kind: kindCredit, body: []byte{0}})},
		{"never sent", wire(frame{kind: kindCredit, body: []byte{9}})},
		{"stray bytes", wire(frame{kind: kindStop})},
		{"stray bytes", wire(frame{kind: kinds})},
		{"stray bytes", []byte{byte(kindPuts), 0xff, 0xff, 0xff, 0xff}},
		{"stray bytes", []byte("You have new mail.\n")},
	} {
		err := newLink(t.Context(), io.Discard).receive(bytes.NewReader(c.data), func(frame) {})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.data, err, c.want)
		}
	}
}
