package hwtest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// procBytes reads a line such as "VmRSS: 1234 kB" from a file of /proc.
func procBytes(path, name string) (int, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), name+":")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10, err
}

var availableMemory = newRole("availableMemory", func(*agent, none) (int, error) {
	return procBytes("/proc/meminfo", "MemAvailable")
})

// usage is what a process has, and has used so far.
type usage struct {
	CPU          time.Duration
	Resident     int
	Cores, Procs int
}

var readUsage = newRole("usage", func(*agent, none) (usage, error) {
	var r unix.Rusage
	resident, err := procBytes("/proc/self/status", "VmRSS")
	err = errors.Join(err, unix.Getrusage(unix.RUSAGE_SELF, &r))
	return usage{
		CPU: time.Duration(r.Utime.Nano() + r.Stime.Nano()), Resident: resident, Cores: runtime.NumCPU(),
		Procs: runtime.GOMAXPROCS(0),
	}, err
})

func TestIdleEndpointIsCheap(t *testing.T) {
	const span, maxShare, maxResident = 4 * time.Second, 0.01, 64 << 20
	a, b := pair(t, overXDP, overXDP)
	exchange(a, b, mixedSizes(a), 1)
	blocked := awaitMessage.start(a.process, a.peer)
	ends := map[string]*end{"blocked in Recv": a, "making no calls": b}
	before := map[*end]usage{a: readUsage.must(a.process, none{}), b: readUsage.must(b.process, none{})}
	time.Sleep(span)
	for state, e := range ends {
		now := readUsage.must(e.process, none{})
		share := float64(now.CPU-before[e].CPU) / float64(span)
		t.Logf("%s: %.2f%% of a core, %.1f MiB resident", state, 100*share, float64(now.Resident)/(1<<20))
		if share >= maxShare || now.Resident >= maxResident {
			t.Errorf("want under %v%% and %d MiB", 100*maxShare, maxResident>>20)
		}
	}
	follow.must(b.process, script{Peer: b.peer, Sizes: []int{0}, Steps: []step{sendStep}})
	check(t, errorOf(blocked()))
	a.wantCarriedBy(xnic.DeviceXDP)
}

// A pingPong is several runs of round trips with one size of message.
type pingPong struct {
	Peer, Size int
	Serves     bool
}

const pingPongRuns, rallyRounds = 10, 100

// countAllocations returns how many allocations the whole process made in each run.
var countAllocations = newRole("countAllocations", func(a *agent, r pingPong) (counts [pingPongRuns]uint64, err error) {
	buf := make([]byte, r.Size)
	var before, after runtime.MemStats
	for run := range counts {
		runtime.ReadMemStats(&before)
		for turn := 0; turn < 2*rallyRounds && err == nil; turn++ {
			if turn%2 == 0 == r.Serves {
				err = a.Send(a.ctx, r.Peer, 1, buf)
			} else {
				_, err = a.Recv(a.ctx, r.Peer, 1, buf)
			}
		}
		runtime.ReadMemStats(&after)
		counts[run] = after.Mallocs - before.Mallocs
	}
	return counts, err
})

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	a, b := pair(t, overXDP, overXDP)
	for _, size := range []int{8, a.info.EagerLimit, 4 * a.info.EagerLimit} {
		served := countAllocations.start(a.process, pingPong{Peer: a.peer, Size: size, Serves: true})
		returned := countAllocations.start(b.process, pingPong{Peer: b.peer, Size: size, Serves: false})
		for _, wait := range []func() ([pingPongRuns]uint64, error){served, returned} {
			counts, err := wait()
			check(t, err)
			// Pools grow at first, and whenever a stall is longer than any before.
			if !slices.Contains(counts[:], 0) {
				t.Errorf("%d bytes: every run of %d round trips allocates: %v", size, rallyRounds, counts)
			}
		}
	}
	const each = pingPongRuns * rallyRounds
	if s := a.stats().Messages; s.ShortSent != each || s.EagerSent != each || s.RendezvousSent != each {
		t.Errorf("want %d messages in each class, and the counters are %+v", each, s)
	}
	a.wantCarriedBy(xnic.DeviceXDP)
	b.wantCarriedBy(xnic.DeviceXDP)
}

func TestBothEndsOnOneCore(t *testing.T) {
	_, hosts := labHosts(t, lab.Config{})
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	core := 0
	for !allowed.IsSet(core) {
		core++
	}
	confine := []string{"env", "GOMAXPROCS=1", "taskset", "--cpu-list", fmt.Sprint(core)}
	a := hosts[0].spawn(t, confine...).open(overXDP)
	b := hosts[1].spawn(t, confine...).open(overXDP)
	join(a, b)
	exchange(a, b, slices.Repeat([]int{8}, 5000), 1)
	exchange(a, b, slices.Repeat(mixedSizes(a), 20), 8)
	for _, e := range []*end{a, b} {
		e.wantCarriedBy(xnic.DeviceXDP)
		if u := readUsage.must(e.process, none{}); u.Cores != 1 || u.Procs != 1 {
			t.Errorf("the agent has %d cores and GOMAXPROCS=%d", u.Cores, u.Procs)
		}
	}
}
