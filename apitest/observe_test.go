//go:build linux && !portable

package apitest

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket/pcapgo"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/stat"
	"github.com/xnic-net/xnic/proto/msg"
)

const statIsLocal = "xnic stat sees only the endpoints of its own network namespace"

// entryOf returns what xnic stat finds for an endpoint of this process.
func entryOf(e *xnic.Endpoint) (entry stat.Entry) {
	observer := stat.Observer{Timeout: waitLimit, Addrs: []netip.AddrPort{netip.MustParseAddrPort(e.Addr())}}
	for _, entry := range observer.Snapshot().Entries {
		if entry.PID == os.Getpid() {
			return entry
		}
	}
	return entry
}

// awaitWait returns the first report whose first wait is a blocked op.
func awaitWait(t testing.TB, e *xnic.Endpoint, op string) (report *stat.Endpoint) {
	t.Helper()
	eventually(t, "a blocked "+op+" is shown", func() bool {
		report = entryOf(e).Endpoint
		return report != nil && len(report.Waits) > 0 && report.Waits[0].Op == op && report.Waits[0].Blocked
	})
	return report
}

func TestStatShowsTheCountersUntilClose(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn(statIsLocal, afXDP)
		a, b := pair(t)
		for _, size := range a.classSizes() {
			transfer(a, b, size)
		}
		report := entryOf(a.Endpoint).Endpoint
		wantEqual(t, "the description", report.Info, a.Info())
		if m := report.Stats.Messages; m.ShortSent != 1 || m.EagerSent != 1 || m.RendezvousSent != 1 || report.Pending != 0 {
			t.Errorf("the report is %+v", report)
		}
		if t.on(udp, halfManaged) {
			wantEqual(t, "the count of connections", report.RoundTrips.Connections, 1)
		}
		check(t, a.Close())
		wantEqual(t, "the entry after Close", entryOf(a.Endpoint), stat.Entry{})
	})
}

func TestStatFindsTheBlockedReceiveAmongMany(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn(statIsLocal, afXDP)
		const many, tag = 100_000, 1 << 40
		a, b := pair(t)
		for i := range uint64(many) {
			a.StartRecv(a.peer, i, nil)
		}
		recv := a.StartRecv(a.peer, tag, nil)
		a.StartRecv(a.peer, tag+1, nil)
		posted := time.Now()
		received := inBackground(func() error { return errorOf(recv.Wait(a.ctx)) })
		awaitWait(t, a.Endpoint, "receive")
		least := time.Since(posted)
		report := awaitWait(t, a.Endpoint, "receive")
		if w := report.Waits[0]; *w.Tag != tag || w.Peer != a.peer || w.PeerAddr != b.Addr() || w.Age < least {
			t.Errorf("the wait is %+v with tag %d, after at least %v", w, *w.Tag, least)
		}
		if report.Pending != many+2 || len(report.Waits) > msg.MaxWaits {
			t.Errorf("%d of %d are described", len(report.Waits), report.Pending)
		}
		b.send(tag, "")
		check(t, received())
	})
}

func TestStatDatesOperationsAndSaysWhatHoldsThemUp(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn(statIsLocal, afXDP)
		a, b := pair(t)
		a.StartRecv(xnic.AnyPeer, xnic.AnyTag, nil)
		time.Sleep(shortWait) // the receive must be older by this much
		a.roundTrip()
		a.StartSend(a.peer, 7, pattern(large))
		flushed := inBackground(func() error { return a.Flush(a.ctx, a.peer) })
		var waits []msg.Wait
		eventually(t, "the flush is answered", func() bool {
			waits = awaitWait(t, a.Endpoint, "flush").Waits
			return waits[0].For == "earlier sends"
		})
		recv, send := waits[1], waits[2]
		if recv.Peer != -1 || recv.Ignore != xnic.AnyTag || recv.Blocked || recv.Age-send.Age < shortWait {
			t.Errorf("the receive is %+v, and the send %+v", recv, send)
		}
		if send.Op != "send" || *send.Tag != 7 || send.Bytes != large || send.For != "the peer's receive" {
			t.Errorf("the send is %+v", send)
		}
		b.wait(b.StartRecv(b.peer, 7, make([]byte, large)))
		check(t, flushed())
	})
}

func TestStatShowsWhomABarrierWaitsFor(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn(statIsLocal, afXDP)
		jobs := newJob(t, 2, xnic.Config{})
		ctx := after(t, waitLimit)
		for op, enter := range []func(*xnic.Job) error{func(j *xnic.Job) error { return j.Barrier(ctx) }, (*xnic.Job).Close} {
			wantEqual(t, "the rank", entryOf(jobs[1].Endpoint).Rank, 1)
			passed := inBackground(func() error { return enter(jobs[1]) })
			wantEqual(t, "the peer", awaitWait(t, jobs[1].Endpoint, []string{"barrier", "closing barrier"}[op]).Waits[0].Peer, 0)
			check(t, errors.Join(enter(jobs[0]), passed()))
		}
	})
}

func TestEachRankCapturesInAPrivateFile(t *testing.T) {
	outsideTable(t, "it counts the datagrams of the UDP device", func(t *T) {
		dir := filepath.Join(t.TempDir(), "new")
		t.Setenv("XNIC_CAPTURE_DIR", dir)
		jobs := newJob(t, 2, xnic.Config{Device: xnic.DeviceUDP})
		ctx := after(t, waitLimit)
		onEach(t, jobs, func(j *xnic.Job) error { return errors.Join(j.Barrier(ctx), j.Close()) })
		for rank, pattern := range []string{"rank0-*.pcap", "rank1-*.pcap"} {
			if files, _ := filepath.Glob(filepath.Join(dir, pattern)); !slices.Equal(files, []string{jobs[rank].Info().Capture}) {
				t.Fatalf("%s is %q, and Info names %q", pattern, files, jobs[rank].Info().Capture)
			}
			file, err := os.Open(jobs[rank].Info().Capture)
			check(t, err)
			defer file.Close()
			info, err := file.Stat()
			check(t, err)
			wantEqual(t, "the mode", info.Mode(), 0o600)
			reader, err := pcapgo.NewReader(file)
			var packets uint64
			for ; err == nil; packets++ {
				_, _, err = reader.ReadPacketData()
			}
			if link := jobs[rank].Stats().Link; !errors.Is(err, io.EOF) || packets <= link.PacketsSent+link.PacketsReceived {
				t.Errorf("%v after %d packets, and the counters are %+v", err, packets, link)
			}
		}
	})
}

func TestCaptureThatCannotStartFailsOpen(t *testing.T) {
	wantMention(t, openError(xnic.Config{Key: testKey, Addr: "127.0.0.1:0", Device: xnic.DeviceUDP, CaptureDir: "/dev/null/x"}),
		"CaptureDir", "/dev/null")
}

func TestCaptureDoesNotAllocate(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pairWith(t, xnic.Config{CaptureDir: t.TempDir()})
		wantNoAllocationWithEcho(t, a, b, 8, roundTrips["no context"])
	})
}

func TestStatNamesTheCollectiveAndWhomItWaitsFor(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn(statIsLocal, afXDP)
		jobs := newJob(t, 3, xnic.Config{})
		ctx := after(t, waitLimit)
		onEach(t, jobs, func(job *xnic.Job) error { return job.Barrier(ctx) })
		enter := func(job *xnic.Job) error { return job.Gather(ctx, 0, make([]byte, 1), make([]byte, 3)) }
		jobs[1].StartGather(0, make([]byte, 1), nil)
		passed := inBackground(func() error { return enter(jobs[0]) })
		eventually(t, "rank 0 waits for rank 2 alone", func() bool {
			waits := awaitWait(t, jobs[0].Endpoint, "gather").Waits
			return len(waits) == 1 && waits[0].Peer == 2 && waits[0].Call == 2 && waits[0].Blocked
		})
		check(t, errors.Join(enter(jobs[2]), passed()))
	})
}
