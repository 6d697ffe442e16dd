package hwtest

import (
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// waitLimit bounds one role, the largest message on a busy machine included.
const waitLimit = 3 * time.Minute

// A process is a test's handle on an agent.
type process struct {
	t      *testing.T
	host   *host
	cmd    *exec.Cmd
	client *rpc.Client
}

// spawn starts an agent, through the wrapper command if there is one. It ends with the test.
func (h *host) spawn(t *testing.T, wrapper ...string) *process {
	t.Helper()
	p := h.launch(t, t.Output(), wrapper...)
	t.Cleanup(func() {
		if p.cmd.ProcessState != nil {
			return
		}
		if err := p.stop(); err != nil {
			t.Errorf("the agent on %v: %v", h.addr, err)
		}
	})
	return p
}

// launch is spawn for an agent that may outlast the test.
func (h *host) launch(t *testing.T, stderr io.Writer, wrapper ...string) *process {
	t.Helper()
	words := slices.Concat(wrapper, h.agent)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stderr = stderr
	cmd.WaitDelay = time.Second
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "XNIC_DEVICE=", "XNIC_PROTECTION=", "XNIC_NODE_SOCKET="+nodeSocket)
	calls, callsErr := cmd.StdinPipe()
	results, resultsErr := cmd.StdoutPipe()
	check(t, errors.Join(callsErr, resultsErr))
	check(t, h.start(cmd))
	return &process{t: t, host: h, cmd: cmd, client: jsonrpc.NewClient(duplex{results, calls})}
}

// stop ends the agent. One that is stuck prints its goroutines.
func (p *process) stop() error {
	p.client.Close()
	stuck := time.AfterFunc(10*time.Second, func() { _ = p.cmd.Process.Signal(syscall.SIGQUIT) }) // it may just have ended
	defer stuck.Stop()
	return p.cmd.Wait()
}

// The agent sends the signal, which from here would only reach ssh.
var die = newRole("die", func(*agent, none) (none, error) {
	return none{}, syscall.Kill(os.Getpid(), syscall.SIGKILL)
})

// kill is kill -9, and returns when the process has gone.
func (p *process) kill() {
	p.t.Helper()
	_, _ = die.try(p, none{}) // no answer comes
	if p.stop() == nil {
		p.t.Fatal("the agent outlived SIGKILL")
	}
}

// pause stops an agent of a lab for a while.
func (p *process) pause(span time.Duration) error {
	err := p.cmd.Process.Signal(syscall.SIGSTOP)
	time.Sleep(span)
	return errors.Join(err, p.cmd.Process.Signal(syscall.SIGCONT))
}

// start has p play the role, and returns a function that waits for the result.
func (r role[A, R]) start(p *process, argument A) (wait func() (R, error)) {
	var result Payload[R]
	call := p.client.Go(r.name+".Play", Payload[A]{Value: argument}, &result, nil)
	return func() (value R, err error) {
		select {
		case <-call.Done:
			value = result.Value
			err = call.Error
			if result.Err != nil {
				err = result.Err
			}
		case <-time.After(waitLimit):
			err = fmt.Errorf("no result after %v", waitLimit)
		}
		if err != nil {
			err = fmt.Errorf("%s on %v: %w", r.name, p.host.addr.Addr(), err)
		}
		return value, err
	}
}

// try has p play the role to its end.
func (r role[A, R]) try(p *process, argument A) (R, error) { return r.start(p, argument)() }

// must is try, and ends the test on an error.
func (r role[A, R]) must(p *process, argument A) R {
	p.t.Helper()
	result, err := r.try(p, argument)
	check(p.t, err)
	return result
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

// wantError checks that err matches target, and mentions each phrase.
func wantError(t *testing.T, err, target error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("the error is %q; want it to match %q", err, target)
	}
	wantMention(t, err.Error(), phrases...)
}

func wantMention(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q does not mention %q", text, phrase)
		}
	}
}
