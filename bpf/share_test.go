package bpf

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// holdVariable names the interface on which a child process shares the program.
const holdVariable = "BPF_TEST_HOLD"

func TestMain(m *testing.M) {
	ifindex, err := strconv.Atoi(os.Getenv(holdVariable))
	if err != nil {
		os.Exit(m.Run())
	}
	_, _ = os.Stdin.Read(make([]byte, 1))
	if p, err := Share(ifindex, Generic); err != nil {
		fmt.Println(err)
	} else {
		info, _ := p.link.Info()
		fmt.Println(info.Program)
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func hostOf(t *testing.T, in *lab.Host) *host {
	h := &host{Host: in}
	h.index = h.attrs(t).Index
	return h
}

func newBareHost(t *testing.T) *host {
	return hostOf(t, labtest.New(t, lab.Config{Queues: 2, MTU: 9001}).Hosts[0])
}

func (h *host) share(modes ...Mode) (p *Program, err error) {
	err = h.Do(func() error { p, err = Share(h.index, modes...); return err })
	return p, err
}

func (h *host) mustShare(t *testing.T, modes ...Mode) *Program {
	t.Helper()
	p, err := h.share(modes...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return p
}

func (h *host) holders(t *testing.T) (n int) {
	labtest.Do(t, h.Host, func() error { n = Holders(h.index); return nil })
	return n
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

// A child is a process that calls Share when it is told to begin.
type child struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

func (h *host) spawn(t *testing.T, attributes *syscall.SysProcAttr) child {
	cmd := exec.Command("/proc/self/exe") // other users cannot reach the binary's directory
	cmd.Env = []string{holdVariable + "=" + strconv.Itoa(h.index)}
	cmd.SysProcAttr = attributes
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, h.Start(cmd)); err != nil {
		t.Fatal(err)
	}
	c := child{cmd, in, bufio.NewReader(out)}
	t.Cleanup(c.kill)
	return c
}

func (c child) begin() child { fmt.Fprintln(c.in); return c }

func (c child) kill() {
	_ = c.Process.Kill()
	_ = c.Wait()
}

func (c child) says() string {
	line, _ := c.out.ReadString('\n')
	return strings.TrimSpace(line)
}

func (h *host) wantHolding(t *testing.T, c child) child {
	t.Helper()
	if got, want := c.says(), fmt.Sprint(h.attrs(t).Xdp.ProgId); got != want {
		t.Fatalf("the child says %q, want program %s", got, want)
	}
	return c
}

func TestManyProcessesStartAtOnce(t *testing.T) {
	h := newBareHost(t)
	children := make([]child, 64)
	for i := range children {
		children[i] = h.spawn(t, nil)
	}
	for _, c := range children {
		c.begin()
	}
	for _, c := range children {
		h.wantHolding(t, c)
	}
	if got := h.holders(t); got != len(children) {
		t.Errorf("there are %d holders", got)
	}
}

func TestTheProgramGoesWithItsLastHolder(t *testing.T) {
	h := newBareHost(t)
	last := h.wantHolding(t, h.spawn(t, nil).begin())
	first := h.attrs(t).Xdp.ProgId
	for range 3 {
		next := h.wantHolding(t, h.spawn(t, nil).begin())
		last.kill()
		last = next
	}
	if now := h.attrs(t).Xdp.ProgId; now != first {
		t.Errorf("program %d became %d", first, now)
	}
	p := h.mustShare(t, Generic)
	h.spawn(t, nil) // never begins, so it could hold the program only by inheritance
	last.kill()
	p.Close()
	eventually(t, "the program is gone", func() bool { return !h.attrs(t).Xdp.Attached && h.holders(t) == 0 })
}

func TestSharingWhileTheLastHolderDies(t *testing.T) {
	h := newBareHost(t)
	for range 10 {
		c := h.wantHolding(t, h.spawn(t, nil).begin())
		if err := c.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		h.mustShare(t, Generic).Close()
	}
}

func TestAllHoldersStopped(t *testing.T) {
	h := newBareHost(t)
	awake := h.mustShare(t, Generic)
	for range 4 {
		c := h.wantHolding(t, h.spawn(t, nil).begin())
		if err := c.Process.Signal(unix.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		if _, err := unix.Wait4(c.Process.Pid, nil, unix.WUNTRACED, nil); err != nil {
			t.Fatal(err)
		}
	}
	awake.Close()
	if _, err := h.share(Generic); !errors.Is(err, errSilent) {
		t.Errorf("with all of them stopped: got %v, want %v", err, errSilent)
	}
}

func TestUsersShareByCapabilities(t *testing.T) {
	h := newBareHost(t)
	as := func(uid uint32, capabilities ...uintptr) child {
		return h.spawn(t, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}, AmbientCaps: capabilities}).begin()
	}
	for uid := range uint32(2) {
		h.wantHolding(t, as(60000+uid, unix.CAP_BPF, unix.CAP_NET_ADMIN, unix.CAP_PERFMON))
	}
	if got := as(60000).says(); !strings.Contains(got, "CAP_NET_ADMIN") {
		t.Errorf("without capabilities, the child says %q", got)
	}
}

func TestJoinersLearnTheMode(t *testing.T) {
	h := newBareHost(t)
	native := h.mustShare(t, Native, Generic)
	joiner := h.mustShare(t, Generic, Native)
	if joiner.Mode() != Native || joiner.WhyNotNative() != "" {
		t.Errorf("the mode is %s because %q", joiner.Mode(), joiner.WhyNotNative())
	}
	if _, err := h.share(Generic); err == nil || errors.Is(err, ErrOccupied) || !strings.Contains(err.Error(), "in native mode") {
		t.Errorf("forcing the other mode gives %v", err)
	}
	if err := errors.Join(native.Close(), joiner.Close()); err != nil {
		t.Fatal(err)
	}
	h.index = 1 // loopback has no native mode
	for range 2 {
		if p := h.mustShare(t, Native, Generic); p.Mode() != Generic || !strings.Contains(p.WhyNotNative(), "not supported") {
			t.Errorf("the mode is %s because %q", p.Mode(), p.WhyNotNative())
		}
	}
}

func TestProgramsThatCannotBeShared(t *testing.T) {
	h := newHost(t)
	foreign := h.attrs(t).Xdp.ProgId
	if _, err := h.share(Native, Generic); !errors.Is(err, ErrOccupied) {
		t.Errorf("got %v, want %v", err, ErrOccupied)
	}
	h.claim(t, holder{layoutVersion + 1, h.index, 1, "next"})
	if _, err := h.share(Generic); !errors.Is(err, errVersion) {
		t.Errorf("got %v, want %v", err, errVersion)
	}
	if now := h.attrs(t).Xdp.ProgId; now != foreign {
		t.Errorf("program %d became %d", foreign, now)
	}
}
