package apitest

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

const (
	// waitLimit bounds whatever should happen promptly. It is below the default
	// PeerTimeout, so that an error which only that timeout brings fails a test.
	waitLimit = 20 * time.Second
	// shortWait is the deadline of a call that is meant to time out.
	shortWait = 30 * time.Millisecond
	// large is a size that only rendezvous carries.
	large = 300_000
)

var testKey = xnic.NewKey()

// overUDP is for the tests outside the table.
var overUDP = xnic.Config{Device: xnic.DeviceUDP}

func TestMain(m *testing.M) {
	for _, name := range []string{
		"XNIC_KEY_FILE", "XNIC_DEVICE", "XNIC_PROTECTION", "XNIC_IFACE", "XNIC_PEER_TIMEOUT", "XNIC_JOB_NODE_SOCKET",
		"XNIC_EAGER_LIMIT", "XNIC_MAX_UNEXPECTED", "XNIC_DSCP", "XNIC_CORES", "PMI_FD", "PMI_PORT",
		"XNIC_RENDEZVOUS", "XNIC_RANK", "XNIC_SIZE",
	} {
		_ = os.Unsetenv(name) // it fails only for a malformed name
	}
	_ = os.Setenv("XNIC_NODE_SOCKET", "/nonexistent/node.sock") // a manager of the machine's is not ours to use
	_ = flag.Set("test.parallel", "8")                          // a default: the parallel tests mostly wait for timeouts
	m.Run()
}

// An end is an endpoint whose helpers end the test on any surprise.
type end struct {
	*xnic.Endpoint
	t    *T
	ctx  context.Context // ends after waitLimit
	site site
	peer int // the other end of a pair
}

// open opens a further endpoint in the test's network.
func open(t *T, config xnic.Config) *end {
	t.Helper()
	return t.nextSite().open(t, config)
}

// reopen opens a new endpoint at the address of one that has closed.
func (e *end) reopen() *end {
	e.t.Helper()
	return e.site.open(e.t, xnic.Config{Addr: e.Addr()})
}

// pair returns two connected endpoints with the default settings.
func pair(t *T) (a, b *end) {
	t.Helper()
	return pairWith(t, xnic.Config{})
}

// pairWith takes the first two sites of the network, so an earlier pair must have closed.
func pairWith(t *T, config xnic.Config) (a, b *end) {
	t.Helper()
	a = t.site(0).open(t, config)
	b = t.site(1).open(t, config)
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
	data := pattern(size)
	buf := make([]byte, size)
	recv := to.StartRecv(to.peer, tag, buf)
	send := from.StartSend(from.peer, tag, data)
	wantEqual(to.t, "the status", to.wait(recv), xnic.Status{Peer: to.peer, Tag: tag, Len: size})
	from.wait(send)
	wantBytes(to.t, buf, data)
}

// classSizes returns the size of a short, an eager and a rendezvous message.
func (e *end) classSizes() map[string]int {
	return map[string]int{"short": 100, "eager": e.Info().EagerLimit, "rendezvous": large}
}

// eachClass runs test on a new pair for each transport and each class of message.
func eachClass(t *testing.T, test func(t *T, a, b *end, size int)) {
	eachTransport(t, func(t *T) { t.eachClass(test) })
}

func (t *T) eachClass(test func(t *T, a, b *end, size int)) {
	for _, class := range []string{"short", "eager", "rendezvous"} {
		t.Run(class, func(t *T) {
			a, b := pair(t)
			test(t, a, b, a.classSizes()[class])
			if sentByClass(a.Stats())[class] == 0 {
				t.Errorf("no %s message was sent: %+v", class, a.Stats().Messages)
			}
		})
	}
}

func sentByClass(s xnic.Stats) map[string]uint64 {
	m := s.Messages
	return map[string]uint64{"short": m.ShortSent, "eager": m.EagerSent, "rendezvous": m.RendezvousSent}
}

// pattern returns bytes that differ from place to place, and from size to size.
func pattern(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8), byte(size >> 16)}).Read(data) // it never fails
	return data
}

func after(t testing.TB, d time.Duration) context.Context {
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

// untilAsleep is inBackground for a call that blocks. It returns once the call has stopped
// spinning and sleeps, which only the runtime shows, or once the call has returned.
func untilAsleep(t testing.TB, f func() error) (result func() error) {
	t.Helper()
	ids := make(chan string, 1)
	result = inBackground(func() error {
		ids <- strings.Fields(stacks(false))[1]
		return f()
	})
	header := "\ngoroutine " + <-ids + " ["
	eventually(t, "a goroutine sleeps", func() bool {
		_, state, alive := strings.Cut(stacks(true), header)
		return !alive || strings.HasPrefix(state, "select") || strings.HasPrefix(state, "IO wait")
	})
	return result
}

// stacks returns the stack trace of this goroutine, or of all.
func stacks(all bool) string {
	for size := 64 << 10; ; size *= 2 {
		buf := make([]byte, size)
		n := runtime.Stack(buf, all)
		if n < size {
			return string(buf[:n])
		}
	}
}

func underRaceDetector() bool {
	build, _ := debug.ReadBuildInfo()
	return slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func wantError(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("the error is %q; want it to match %q", err, target)
		}
	}
}

func wantMention(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error is %q; want it to mention %q", err, phrase)
		}
	}
}

func wantEqual[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %+v, want %+v", what, got, want)
	}
}

func wantBytes(t testing.TB, got, want []byte) {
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

// framesSent counts the datagrams and frames that an endpoint has sent, by any carrier.
func framesSent(s xnic.Stats) uint64 {
	return s.Device.KernelSent + s.Device.XDPSent + s.Shared.Sent + s.Node.Sent
}
