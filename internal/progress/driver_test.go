package progress_test

import (
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/hooks"
)

// connect returns an endpoint, and its peer over UDP on loopback.
func connect(t *testing.T) (e *xnic.Endpoint, to xnic.Envelope) {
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
	return ends[0], xnic.Envelope{Peer: peer}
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
