package progress_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/hooks"
)

// connect returns an endpoint, and its peer over UDP on loopback.
func connect(t *testing.T) (e *xnic.Endpoint, to xnic.Envelope) {
	e, to, _ = connectBoth(t)
	return e, to
}

func connectBoth(t *testing.T) (e *xnic.Endpoint, to xnic.Envelope, other *xnic.Endpoint) {
	config := xnic.Config{Addr: "127.0.0.1:0", Key: xnic.NewKey(), Device: xnic.DeviceUDP}
	var ends [2]*xnic.Endpoint
	for i := range ends {
		end, err := xnic.Open(config)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = end.Close() })
		ends[i] = end
	}
	peer, err := ends[0].Connect(t.Context(), ends[1].Addr())
	if err != nil {
		t.Fatal(err)
	}
	return ends[0], xnic.Envelope{Peer: peer}, ends[1]
}

// wantSentAtOnce checks that a packet leaves before a short send returns.
func wantSentAtOnce(t *testing.T, e *xnic.Endpoint, to xnic.Envelope) {
	t.Helper()
	before := e.Stats().Device.KernelSent
	e.StartSendTo(to, []byte("short"))
	if e.Stats().Device.KernelSent == before {
		t.Fatal("the message was held back")
	}
}

func flush(t *testing.T, e *xnic.Endpoint) {
	if err := e.Flush(t.Context(), xnic.AnyPeer); err != nil {
		t.Fatal(err)
	}
}

func TestFailedTrySendStartsNoBurst(t *testing.T) {
	e, to := connect(t)
	for range 20 {
		flush(t, e)
		if e.TrySend(to, make([]byte, e.Info().ShortLimit+1)) {
			t.Fatal("TrySend took a message of two packets")
		}
		wantSentAtOnce(t, e, to)
	}
}

func TestLastOfAPromisedBatchLeavesAtOnce(t *testing.T) {
	e, to := connect(t)
	driver := hooks.Driver(e)
	for range 20 {
		flush(t, e)
		for range 8 {
			driver.Promise(true)
			e.StartSendTo(to, []byte("held"))
		}
		driver.Promise(false)
		wantSentAtOnce(t, e, to)
	}
}

func TestLoneSendIsNeverHeld(t *testing.T) {
	e, to := connect(t)
	for range 200 {
		flush(t, e)
		for range 3 {
			before := e.Stats().Device.KernelSent
			if err := e.Send(t.Context(), to.Peer, 0, nil); err != nil {
				t.Fatal(err)
			}
			if e.Stats().Device.KernelSent == before {
				t.Fatal("the message was held back")
			}
		}
	}
}

func echo(ctx context.Context, server *xnic.Endpoint, count int) error {
	for range count {
		status, err := server.Recv(ctx, xnic.AnyPeer, xnic.AnyTag, nil)
		if err != nil {
			return err
		}
		if err := server.Send(ctx, status.Peer, status.Tag, nil); err != nil {
			return err
		}
	}
	return nil
}

func TestManyCallersSharePackets(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const callers, calls = 64, 100
	client, to, server := connectBoth(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var group sync.WaitGroup
	errs := make([]error, callers+1)
	group.Go(func() { errs[callers] = echo(ctx, server, callers*calls) })
	for caller := range uint64(callers) {
		group.Go(func() {
			for call := 0; call < calls && errs[caller] == nil; call++ {
				reply := client.StartRecv(to.Peer, caller, nil)
				errs[caller] = errors.Join(client.Send(ctx, to.Peer, caller, nil), xnic.WaitAll(ctx, reply))
			}
		})
	}
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	for name, e := range map[string]*xnic.Endpoint{"client": client, "server": server} {
		if stats := e.Stats().Link; stats.PacketsSent-stats.AcksSent-stats.Probes >= callers*calls {
			t.Errorf("the %s sent %d packets for %d messages", name, stats.PacketsSent, callers*calls)
		}
	}
}

func TestAnswerArrivesThoughTheServerLeavesItsBacklog(t *testing.T) {
	const backlog = 1000
	client, to, server := connectBoth(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range backlog {
		client.StartSendTo(to, nil)
	}
	flush(t, client)
	if err := echo(ctx, server, backlog/2); err != nil {
		t.Fatal(err)
	}
	for i := range backlog / 2 {
		if _, err := client.Recv(ctx, to.Peer, 0, nil); err != nil {
			t.Fatalf("answer %d: %v", i, err)
		}
	}
}

func TestBadSpinVariableIsRefused(t *testing.T) {
	t.Setenv("XNIC_SPIN", "200")
	_, err := xnic.Open(xnic.Config{Addr: "127.0.0.1:0", Key: xnic.NewKey(), Device: xnic.DeviceUDP})
	if !errors.Is(err, xnic.ErrInvalid) || !strings.Contains(err.Error(), "XNIC_SPIN") {
		t.Errorf("Open returned %v; want ErrInvalid, naming the variable", err)
	}
}
