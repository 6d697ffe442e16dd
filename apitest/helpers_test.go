package apitest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/hooks"
)

const (
	// patience bounds whatever should happen promptly. It is below the default
	// PeerTimeout, so that an error which only that timeout brings fails a test.
	patience = 20 * time.Second
	// moment is long enough for a waiter to stop spinning and fall asleep.
	moment = 30 * time.Millisecond
	// large is a size that only rendezvous carries.
	large = 300_000
)

var testKey = xnic.NewKey()

func TestMain(m *testing.M) {
	for _, name := range []string{"XNIC_KEY_FILE", "XNIC_DEVICE", "XNIC_PROTECTION", "XNIC_IFACE", "XNIC_PEER_TIMEOUT", "XNIC_JOB_NODE_SOCKET", "PMI_FD", "PMI_PORT"} {
		_ = os.Unsetenv(name) // it fails only for a malformed name
	}
	_ = os.Setenv("XNIC_NODE_SOCKET", "/nonexistent/node.sock") // a manager of the machine's is not ours to use
	m.Run()
}

// An end is an endpoint whose helpers end the test on any surprise.
type end struct {
	*xnic.Endpoint
	t    *testing.T
	ctx  context.Context // ends after patience
	peer int             // the other end of a pair
}

// open opens an endpoint, by default on loopback with testKey, and over UDP but in TestOtherWays.
func open(t *testing.T, config xnic.Config) *end {
	t.Helper()
	config.Addr = cmp.Or(config.Addr, "127.0.0.1:0")
	config = withWay(t, config)
	if config.Key == nil {
		config.Key = testKey
	}
	endpoint, err := xnic.Open(config)
	check(t, err)
	t.Cleanup(func() { endpoint.Close() })
	return &end{Endpoint: endpoint, t: t, ctx: after(t, patience)}
}

func withoutSharedMemory(config xnic.Config) xnic.Config {
	hooks.DisableSharedMemory(&config)
	return config
}

// pair returns two connected endpoints with the default settings.
func pair(t *testing.T) (a, b *end) {
	t.Helper()
	return pairWith(t, xnic.Config{})
}

func pairWith(t *testing.T, config xnic.Config) (a, b *end) {
	t.Helper()
	a, b = open(t, config), open(t, config)
	a.peer, b.peer = a.connect(b.Addr()), b.connect(a.Addr())
	return a, b
}

// newClient returns a new endpoint that is connected to e, and e's number for it.
func (e *end) newClient() (client *end, number int) {
	e.t.Helper()
	client = open(e.t, xnic.Config{})
	client.peer = client.connect(e.Addr())
	return client, e.connect(client.Addr())
}

func (e *end) connect(addr string) int {
	e.t.Helper()
	peer, err := e.Connect(e.ctx, addr)
	check(e.t, err)
	return peer
}

// send sends a message that needs no receive to complete.
func (e *end) send(tag uint64, text string) {
	e.t.Helper()
	check(e.t, e.Send(e.ctx, e.peer, tag, []byte(text)))
}

// expect receives a message, which must be text.
func (e *end) expect(tag uint64, text string) {
	e.t.Helper()
	e.expectMatch(xnic.Match{Peer: e.peer, Tag: tag}, text)
}

func (e *end) expectMatch(m xnic.Match, text string) xnic.Status {
	e.t.Helper()
	buf := make([]byte, len(text))
	status := e.wait(e.StartRecvMatch(m, buf))
	wantBytes(e.t, buf[:status.Len], []byte(text))
	return status
}

func (e *end) wait(r xnic.Request) xnic.Status {
	e.t.Helper()
	status, err := r.Wait(e.ctx)
	check(e.t, err)
	return status
}

// fails waits for a request, whose error must match every target.
func (e *end) fails(r xnic.Request, targets ...error) xnic.Status {
	e.t.Helper()
	status, err := r.Wait(e.ctx)
	wantError(e.t, err, targets...)
	return status
}

func (e *end) wantPending(r xnic.Request) {
	e.t.Helper()
	if status, done, err := r.Test(); done {
		e.t.Fatalf("the request has finished with %+v, %v; want it pending", status, err)
	}
}

// roundTrip returns once the peer has handled all that e has said so far. Unlike
// Flush, it does not wait for rendezvous.
func (e *end) roundTrip() {
	e.t.Helper()
	e.connect(e.PeerAddr(e.peer))
}

// wantNothingHeld checks that no request or message stays behind.
func (e *end) wantNothingHeld() {
	e.t.Helper()
	eventually(e.t, "no request or message is held", func() bool {
		s := e.Stats().Messages
		return s.Requests == 0 && s.Sends == 0 && s.Queued == 0 && s.Envelopes == 0 && s.UnexpectedBytes == 0
	})
}

// transfer sends size bytes between the ends of a pair, and checks them.
func transfer(from, to *end, size int) {
	from.t.Helper()
	const tag = 0x7a
	data, buf := pattern(size), make([]byte, size)
	recv, send := to.StartRecv(to.peer, tag, buf), from.StartSend(from.peer, tag, data)
	wantEqual(to.t, "the status", to.wait(recv), xnic.Status{Peer: to.peer, Tag: tag, Len: size})
	from.wait(send)
	wantBytes(to.t, buf, data)
}

// classSizes returns the size of a short, an eager and a rendezvous message.
func (e *end) classSizes() map[string]int {
	return map[string]int{"short": 100, "eager": e.Info().EagerLimit, "rendezvous": large}
}

// eachClass runs test on a new pair for each class of message.
func eachClass(t *testing.T, test func(t *testing.T, a, b *end, size int)) {
	for _, class := range []string{"short", "eager", "rendezvous"} {
		t.Run(class, func(t *testing.T) {
			a, b := pair(t)
			test(t, a, b, a.classSizes()[class])
			if sentByClass(a.Stats())[class] == 0 {
				t.Errorf("no %s message was sent: %+v", class, a.Stats().Messages)
			}
		})
	}
}

func sentByClass(s xnic.Stats) map[string]uint64 {
	return map[string]uint64{"short": s.Messages.ShortSent, "eager": s.Messages.EagerSent, "rendezvous": s.Messages.RendezvousSent}
}

// pattern returns bytes that differ from place to place, and from size to size.
func pattern(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8), byte(size >> 16)}).Read(data) // it never fails
	return data
}

func after(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

// inBackground runs f on another goroutine, and returns a function that waits for it.
func inBackground(f func() error) (result func() error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return func() error { return <-done }
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("the error is %q; want it to match %q", err, target)
		}
	}
}

func wantMention(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error is %q; want it to mention %q", err, phrase)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %+v, want %+v", what, got, want)
	}
}

func wantBytes(t *testing.T, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes that start %.24q, want %d that start %.24q", len(got), got, len(want), want)
	}
}

// must returns the value of a call that is not expected to fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
