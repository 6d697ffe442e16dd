package hwtest

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"testing"

	"github.com/xnic-net/xnic"
)

// A resources value counts what a process could leak.
type resources struct{ Descriptors, Mappings, Goroutines, Heap int }

var readResources = newRole("resources", func(*agent, none) (resources, error) {
	descriptors, descriptorsErr := os.ReadDir("/proc/self/fd")
	maps, mapsErr := os.ReadFile("/proc/self/maps")
	mappings := bytes.Count(maps, []byte("\n"))
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return resources{
		Descriptors: len(descriptors), Mappings: mappings, Goroutines: runtime.NumGoroutine(),
		Heap: int(memory.HeapAlloc),
	}, errors.Join(descriptorsErr, mapsErr)
})

// A round is a number of endpoints, each of which connects to a peer and closes.
type round struct {
	Config settings
	Peer   string
	Count  int
}

var openAndClose = newRole("openAndClose", func(a *agent, r round) (none, error) {
	for range r.Count {
		e, err := xnic.Open(r.Config.config())
		if err != nil {
			return none{}, err
		}
		if err := errors.Join(errorOf(e.Connect(a.ctx, r.Peer)), e.Close()); err != nil {
			return none{}, err
		}
	}
	return none{}, nil
})

func TestOpeningAndClosingLeaksNothing(t *testing.T) {
	// The runtime maps a little more as it goes, though far less than once a cycle.
	const spareMappings, spareHeap = 20, 512 << 10
	for device, count := range map[xnic.Device]int{xnic.DeviceUDP: 1000, xnic.DeviceXDP: 40} {
		t.Run(string(device), func(t *testing.T) {
			hostA, hostB := twoHosts(t)
			p := hostA.spawn(t)
			server := hostB.spawn(t).open(overXDP)
			config := settings{Addr: hostA.addr.String(), Key: testKey, Device: device}
			openAndClose.must(p, round{Config: config, Peer: server.info.Addr, Count: 3})
			before := readResources.must(p, none{})
			openAndClose.must(p, round{Config: config, Peer: server.info.Addr, Count: count})
			after := readResources.must(p, none{})
			t.Logf("%+v, and after %d cycles %+v", before, count, after)
			if after.Descriptors > before.Descriptors || after.Mappings > before.Mappings+spareMappings ||
				after.Heap > before.Heap+spareHeap {
				t.Error("something has leaked")
			}
			eventually(t, "the goroutines have ended", func() bool {
				return readResources.must(p, none{}).Goroutines <= before.Goroutines
			})
			p.wantNoProgram()
		})
	}
}
