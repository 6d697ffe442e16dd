package hwtest

import (
	"context"
	"errors"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/xnic-net/xnic"
)

const agentArgument = "agent"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == agentArgument {
		serveRoles()
		return
	}
	m.Run()
}

// An agent is the state of a process that plays roles for a test.
type agent struct {
	*xnic.Endpoint
	ctx   context.Context // ends when the test closes standard input
	job   *xnic.Job       // if the endpoint is a rank
	loans []xnic.Loan     // those that a role has kept

	several []*xnic.Endpoint // in place of the one: the members of a shared address, or their clients
}

// roles holds, for each role by name, the function that registers it with an agent's server.
var roles = map[string]func(*rpc.Server, *agent) error{}

// serveRoles answers calls on standard input and output, until the test closes standard input.
func serveRoles() {
	ctx, stop := context.WithCancel(context.Background())
	server := rpc.NewServer()
	a := &agent{ctx: ctx}
	for _, register := range roles {
		if err := register(server, a); err != nil {
			panic(err)
		}
	}
	calls, input := io.Pipe()
	go func() {
		_, err := io.Copy(input, os.Stdin)
		stop()
		input.CloseWithError(err)
	}()
	server.ServeCodec(jsonrpc.NewServerCodec(duplex{calls, os.Stdout}))
}

type duplex struct {
	io.Reader
	io.WriteCloser
}

// A role is a function from A to R that a test can have an agent run.
type role[A, R any] struct{ name string }

// none is the argument or result of a role that has none.
type none struct{}

func newRole[A, R any](name string, play func(*agent, A) (R, error)) role[A, R] {
	roles[name] = func(server *rpc.Server, a *agent) error { return server.RegisterName(name, player[A, R]{a, play}) }
	return role[A, R]{name}
}

// A Payload carries an argument or a result. Package rpc wants its name exported.
type Payload[T any] struct {
	Value T
	Err   *remoteError
}

type player[A, R any] struct {
	agent *agent
	play  func(*agent, A) (R, error)
}

func (p player[A, R]) Play(argument Payload[A], result *Payload[R]) error {
	value, err := p.play(p.agent, argument.Value)
	*result = Payload[R]{value, export(err)}
	return nil
}

// A remoteError is an agent's error. It still matches those of knownErrors that it did.
type remoteError struct {
	Text    string
	Matches []string
}

var knownErrors = []error{
	xnic.ErrClosed, xnic.ErrPeerLost, xnic.ErrPeerClosed, xnic.ErrUnknownPeer, xnic.ErrRefused, xnic.ErrWrongKey,
	xnic.ErrNotSent, xnic.ErrTruncated, xnic.ErrCanceled, xnic.ErrAborted, xnic.ErrLimit, xnic.ErrInvalid,
	context.DeadlineExceeded, os.ErrPermission, syscall.EADDRINUSE,
}

func export(err error) *remoteError {
	if err == nil {
		return nil
	}
	remote := &remoteError{Text: err.Error()}
	for _, known := range knownErrors {
		if errors.Is(err, known) {
			remote.Matches = append(remote.Matches, known.Error())
		}
	}
	return remote
}

func (e *remoteError) Error() string        { return e.Text }
func (e *remoteError) Is(target error) bool { return slices.Contains(e.Matches, target.Error()) }
