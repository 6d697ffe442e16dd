package hwtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/ring"
)

// unprivileged starts one more process on the host, as nobody, with an endpoint on any port.
func (h *host) unprivileged(t *testing.T, s settings, wrapper ...string) *end {
	t.Helper()
	p := h.spawn(t, wrapper...)
	becomeNobody.must(p, none{})
	s.Addr = h.addr.Addr().String() + ":0"
	return p.open(s)
}

// neighbours returns joined ends on one host, which have exchanged messages of each class.
func neighbours(t *testing.T) (a, b *end) {
	t.Helper()
	_, hosts := labHosts(t, lab.Config{})
	a, b = hosts[0].unprivileged(t, settings{}), hosts[0].unprivileged(t, settings{})
	a.joinNeighbour(b)
	return a, b
}

func (e *end) joinNeighbour(neighbour *end) {
	e.t.Helper()
	join(e, neighbour)
	exchange(e, neighbour, mixedSizes(e), 1)
	e.wantOnlySharedMemory()
}

func (e *end) wantOnlySharedMemory() {
	e.t.Helper()
	if s := e.stats(); s.Shared.Sent == 0 || s.Shared.Received == 0 || s.Link.PacketsSent+s.Node.Sent > 0 {
		e.t.Errorf("shared memory did not carry it all: %+v", s)
	}
}

func (p *process) readProc(name string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, name))
	check(p.t, err)
	return string(text)
}

// sharedMappings returns the addresses of each, and the name of its file.
func (p *process) sharedMappings() map[string]string {
	found := map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^(\S+) ...s \S+ \S+ \S+ *(.*)$`).FindAllStringSubmatch(p.readProc("maps"), -1) {
		found[m[1]] = m[2]
	}
	return found
}

func TestKilledNeighbourIsReported(t *testing.T) {
	for name, call := range blockingCalls {
		t.Run(name, func(t *testing.T) {
			survivor, victim := neighbours(t)
			blocked := survivor.block(call)
			killed := time.Now()
			victim.kill()
			wantError(t, errorOf(blocked()), xnic.ErrPeerLost, victim.info.Addr, "process has ended")
			wantReport(t, time.Since(killed), 0, time.Second)
		})
	}
}

// Neither the memory nor a socket ever has a name in the file system, and both go with the kill.
func TestKilledNeighbourLeavesNothingBehind(t *testing.T) {
	survivor, victim := neighbours(t)
	mappings := victim.sharedMappings()
	name := "@xnic/endpoint/" + victim.info.Addr + "\n"
	if len(mappings) == 0 {
		t.Error("it shares no memory")
	}
	for _, file := range mappings {
		if !strings.HasPrefix(file, "/memfd:") {
			t.Errorf("it shares %s", file)
		}
	}
	if sockets := victim.readProc("net/unix"); !strings.Contains(sockets, name) || strings.Contains(sockets, " /") {
		t.Errorf("want %s and no path among the sockets:\n%s", name, sockets)
	}
	victim.kill()
	eventually(t, "its memory and its name have gone", func() bool {
		return len(survivor.sharedMappings()) < len(mappings) && !strings.Contains(survivor.readProc("net/unix"), name)
	})
}

func TestAnotherUserIsLeftToTheNetwork(t *testing.T) {
	_, hosts := labHosts(t, lab.Config{})
	root := hosts[0].rank(t, settings{})
	first := hosts[0].unprivileged(t, settings{})
	second := hosts[0].unprivileged(t, settings{})
	for _, ends := range [][2]*end{{root, first}, {second, root}} {
		join(ends[0], ends[1])
		exchange(ends[0], ends[1], mixedSizes(first), 1)
	}
	if s := root.stats(); root.info.WhyNoSharedMemory != "" || s.Shared.Sent+s.Shared.Received > 0 || s.Link.PacketsReceived == 0 {
		t.Errorf("%+v has %+v", root.info, s)
	}
}

// An allToAll holds the addresses of ends that all exchange with all, and the sizes that they send.
type allToAll struct {
	Addrs []string
	Sizes []int
}

var exchangeWithAll = newRole("exchangeWithAll", func(a *agent, p allToAll) (none, error) {
	self := slices.Index(p.Addrs, a.Addr())
	peers := make([]int, len(p.Addrs))
	for i, addr := range p.Addrs {
		var err error
		peers[i], err = a.Connect(a.ctx, addr)
		if err != nil {
			return none{}, err
		}
	}
	buf := make([]byte, slices.Max(p.Sizes))
	for round, size := range p.Sizes {
		tag := func(from, to int) uint64 { return uint64(round<<16 | from<<8 | to) }
		sends := make([]xnic.Request, len(peers))
		for i, peer := range peers {
			data := make([]byte, size)
			fill(data, tag(self, i))
			sends[i] = a.StartSend(peer, tag(self, i), data)
		}
		for i, peer := range peers {
			status, err := a.Recv(a.ctx, peer, xnic.AnyTag, buf)
			err = errors.Join(err, verify(status, buf, tag(i, self), size))
			if err != nil {
				return none{}, err
			}
		}
		if err := xnic.WaitAll(a.ctx, sends...); err != nil {
			return none{}, err
		}
	}
	return none{}, a.Flush(a.ctx, xnic.AnyPeer)
})

// allWithAll has each end send each size to every end, and checks every byte.
func allWithAll(t *testing.T, ends []*end, sizes []int) {
	t.Helper()
	p := allToAll{Sizes: sizes}
	for _, e := range ends {
		p.Addrs = append(p.Addrs, e.info.Addr)
	}
	results := make(chan error, len(ends))
	for _, e := range ends {
		go func() { results <- errorOf(exchangeWithAll.try(e.process, p)) }()
	}
	for range ends {
		check(t, <-results)
	}
}

func TestSixteenNeighboursOnOneCore(t *testing.T) {
	_, hosts := labHosts(t, lab.Config{})
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	var ends []*end
	for range 16 {
		ends = append(ends, hosts[0].unprivileged(t, settings{}, "taskset", "-c", fmt.Sprint(cpu)))
	}
	allWithAll(t, ends, append(slices.Repeat([]int{8}, 100), ends[0].info.EagerLimit, 100_000))
	for _, e := range ends {
		e.wantOnlySharedMemory()
	}
}

// writeJunk writes random frames into both rings of the process's shared memory, from their start.
func (p *process) writeJunk(seed byte) {
	random := rand.NewChaCha8([32]byte{seed})
	for addresses, file := range p.sharedMappings() {
		if file != "/memfd:xnic (deleted)" {
			continue
		}
		f, err := os.OpenFile(fmt.Sprintf("/proc/%d/map_files/%s", p.cmd.Process.Pid, addresses), os.O_RDWR, 0)
		check(p.t, err)
		memory, err := unix.Mmap(int(f.Fd()), 0, 2*ring.FramesBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		check(p.t, errors.Join(err, f.Close()))
		for half := range slices.Chunk(memory, ring.FramesBytes) {
			w, err := ring.NewFrameWriter(half)
			check(p.t, err)
			for range ring.FrameSlots {
				size := 1 + int(random.Uint64()%500)
				n, _ := random.Read(w.Reserve(size, false)[:size]) // it never fails
				w.Commit(1+seed%4, n)
			}
		}
		check(p.t, unix.Munmap(memory))
	}
}

func TestJunkInARingEndsOnlyItsChannel(t *testing.T) {
	_, hosts := labHosts(t, lab.Config{})
	third := hosts[0].unprivileged(t, settings{})
	for _, seed := range []byte{0, 1, 3} { // records, pieces, and no known kind
		a, b := hosts[0].unprivileged(t, settings{}), hosts[0].unprivileged(t, settings{})
		join(a, b) // which takes so few frames that most of the junk lies ahead
		a.writeJunk(seed)
		wantError(t, errorOf(sendLarge.try(a.process, a.peer)), xnic.ErrPeerLost)
		wantError(t, errorOf(awaitMessage.try(b.process, b.peer)), xnic.ErrPeerLost)
		third.joinNeighbour(a)
		third.joinNeighbour(b)
	}
}
