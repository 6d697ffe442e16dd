//go:build interop

package interop

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

const keepUnit = "../deploy/xnic-keep@.service"

func TestKeepUnitHoldsTheProgramForAnotherUser(t *testing.T) {
	s := newSite(t, lab.Config{})
	h := s.Hosts[0]
	dir := filepath.Dir(s.program)
	daemon := site{program: filepath.Join(dir, "xnic")}
	tool(t, "install", "-m", "755", xnic, daemon.program)
	socket := filepath.Join(dir, "notify")
	notices, err := net.ListenPacket("unixgram", socket)
	check(t, err)
	defer notices.Close()
	check(t, os.Chmod(socket, 0o777))
	attached := func() bool {
		return strings.Contains(textOf(t, h, exec.Command("ip", "link", "show", h.Interface)), "prog/xdp")
	}

	args := strings.Fields(strings.ReplaceAll(quoted(t, keepUnit, `ExecStart=\S+ (.*)`), "%I", h.Interface))
	keeper := daemon.asUser(t, "61184", privilegesOf(t, keepUnit), args...)
	keeper.Env = []string{"NOTIFY_SOCKET=" + socket}
	keeper.Stderr = t.Output()
	check(t, h.Start(keeper))
	t.Cleanup(func() { _ = keeper.Wait() }) // By now the test's context has killed it.
	check(t, notices.SetDeadline(time.Now().Add(waitLimit)))
	notice := make([]byte, 64)
	n, _, err := notices.ReadFrom(notice)
	check(t, err)
	if string(notice[:n]) != "READY=1" || !attached() {
		t.Fatalf("systemd is told %q, and attached is %v", notice[:n], attached())
	}

	// On its own the server would attach to a veth in generic mode.
	addr := h.Addr.String() + ":7400"
	server := s.asUser(t, "61185", privilegesOf(t, unitFile), addr)
	if info := serveOn(t, h, server); !strings.Contains(info, "native attach") {
		t.Errorf("the server has not joined the kept program: %s", info)
	}
	check(t, keeper.Process.Signal(unix.SIGTERM))
	check(t, keeper.Wait())
	s.wantAnswer(t, addr)
	s.wantKernelBypassed(t)
	check(t, server.Process.Kill())
	eventually(t, "the program to go", func() bool { return !attached() })
}
