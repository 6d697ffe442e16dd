package bpf

import (
	"net"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// claim listens as a holder, and never answers.
func (h *host) claim(t *testing.T, as holder) {
	labtest.Do(t, h.Host, func() error {
		listener, err := net.Listen(network, as.name())
		if err == nil {
			t.Cleanup(func() { listener.Close() })
		}
		return err
	})
}

// exchange sends descriptors to a holder, and returns its answer.
func (h *host) exchange(t *testing.T, with holder, fds ...int) (got *message) {
	labtest.Do(t, h.Host, func() error {
		conn, err := net.DialUnix(network, nil, &net.UnixAddr{Name: with.name()})
		if err != nil {
			return err
		}
		defer conn.Close()
		err = message{fds: fds}.send(conn)
		got = receive(conn)
		return err
	})
	t.Cleanup(got.discard)
	return got
}

func newMap(t *testing.T, kind ebpf.MapType, name string) int {
	m, err := ebpf.NewMap(&ebpf.MapSpec{Name: name, Type: kind, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m.FD()
}

func TestOnlyAProofGetsTheProgram(t *testing.T) {
	h := newBareHost(t)
	self := h.mustShare(t, Generic).server.self
	for name, fds := range map[string][]int{
		"nothing":             nil,
		"a file":              {unix.Stderr},
		"an unprivileged map": {newMap(t, ebpf.Array, proofName(self))},
		"another's proof":     {newMap(t, ebpf.XSKMap, proofName(newHolder(h.index)))},
	} {
		if got := h.exchange(t, self, fds...); len(got.fds) != 0 {
			t.Errorf("%s got %d descriptors", name, len(got.fds))
		}
	}
	if got := h.exchange(t, self, newMap(t, ebpf.XSKMap, proofName(self))); len(got.fds) != maxDescriptors {
		t.Errorf("a proof got %d descriptors", len(got.fds))
	}
}

func TestOnlyTheAttachedProgramIsAdopted(t *testing.T) {
	answer := func(h *host, p *Program) *message {
		return h.exchange(t, p.server.self, newMap(t, ebpf.XSKMap, proofName(p.server.self)))
	}
	h, elsewhere := newBareHost(t), newBareHost(t)
	p, other := h.mustShare(t, Generic), elsewhere.mustShare(t, Generic)
	at := attachment{h.index, ebpf.ProgramID(h.attrs(t).Xdp.ProgId), Generic}
	for i := range maxDescriptors {
		mixed, spare, swapped, short := answer(h, p), answer(elsewhere, other), answer(h, p), answer(h, p)
		mixed.fds[i], spare.fds[i] = spare.fds[i], mixed.fds[i]
		next := (i + 1) % maxDescriptors
		swapped.fds[i], swapped.fds[next] = swapped.fds[next], swapped.fds[i]
		unix.Close(short.fds[i])
		short.fds = slices.Delete(short.fds, i, i+1)
		for how, got := range map[string]*message{"another program's": mixed, "misplaced": swapped, "missing": short} {
			if adopt(got, at) != nil {
				t.Errorf("adopted although descriptor %d is %s", i, how)
			}
		}
	}
	if whole := adopt(answer(h, p), at); whole == nil || whole.Close() != nil {
		t.Error("the true answer was refused")
	}
}

func TestOneHolderAmongSilentOnesIsEnough(t *testing.T) {
	h := newBareHost(t)
	for range 20 {
		h.claim(t, newHolder(h.index))
	}
	h.program = h.mustShare(t, Generic)
	h.steer(t, UDP(ours), 0)
	if got := verdict(t, h.mustShare(t, Generic), craft(t, unchanged)); got != redirect {
		t.Errorf("the joiner's verdict is %d", got)
	}
}

func FuzzParseHolders(f *testing.F) {
	const row = "0000000000000000: 00000002 00000000 00010000 0005 01 4711 "
	known := holder{layoutVersion, 3, 99, "WORD"}
	f.Add(row + holderPrefix + "2/3/+4/x")
	f.Add(row + holder{1, 4, 5, "x"}.name())
	f.Fuzz(func(t *testing.T, noise string) {
		got := parseHolders(noise+"\n"+row+known.name()+"\n", known.ifindex)
		if !slices.Contains(got, known) || slices.ContainsFunc(got, func(h holder) bool { return h.ifindex != known.ifindex }) {
			t.Errorf("found %v", got)
		}
	})
}
