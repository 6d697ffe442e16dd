//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	manual = "../docs/deployment.md"
	nobody = "65534"
)

func (s site) runManualsSetcap(t *testing.T) {
	need(t, "setcap")
	cmd := exec.Command("sh", "-c", quoted(t, manual, `sudo (setcap .* \./service)`))
	cmd.Dir = filepath.Dir(s.program)
	textOf(t, s.Hosts[0], cmd)
}

func TestManualsSetcapLineSuffices(t *testing.T) {
	s := newSite(t, lab.Config{})
	s.runManualsSetcap(t)
	addr := s.Hosts[0].Addr.String() + ":7400"
	t.Log(serveOn(t, s.Hosts[0], s.asUser(t, nobody, nil, addr)))
	s.wantAnswer(t, addr)
	s.wantKernelBypassed(t)
}

func TestEachCapabilityIsNeeded(t *testing.T) {
	s := newSite(t, lab.Config{})
	all := strings.Split(quoted(t, manual, `sudo setcap (.*)=ep \./service`), ",")
	for i, dropped := range all {
		tool(t, "setcap", strings.Join(slices.Concat(all[:i], all[i+1:]), ",")+"=ep", s.program)
		line := serveOn(t, s.Hosts[0], s.asUser(t, nobody, nil, s.Hosts[0].Addr.String()+":0"))
		if cause, _, _ := strings.Cut(line, "; in all"); !strings.Contains(cause, strings.ToUpper(dropped)) {
			t.Fatalf("without %s, want an error that names it, got %q", dropped, line)
		}
	}
}

// natively asks for the attach mode that tells a veth's queues apart.
func natively(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(cmd.Env, "XNIC_ATTACH=native")
	return cmd
}

func TestJoiningNeedsNoPerfmon(t *testing.T) {
	s := newSite(t, lab.Config{Queues: 2})
	h := s.Hosts[0]
	serveOn(t, h, natively(s.asUser(t, "0", nil, h.Addr.String()+":0")))
	tool(t, "setcap", "cap_bpf,cap_net_admin,cap_net_raw,cap_ipc_lock=ep", s.program)
	if line := serveOn(t, h, s.asUser(t, nobody, nil, h.Addr.String()+":0")); !strings.HasPrefix(line, "xdp on") {
		t.Error(line)
	}
}

func TestUsersShareTheProgram(t *testing.T) {
	s := newSite(t, lab.Config{Queues: 4, Bridge: true})
	s.runManualsSetcap(t)
	h := s.Hosts[0]
	for i, uid := range []string{nobody, "61184", "0"} {
		addr := h.Addr.String() + ":" + strconv.Itoa(7400+i)
		t.Log(serveOn(t, h, natively(s.asUser(t, uid, nil, addr))))
		s.wantAnswer(t, addr)
	}
	if report := textOf(t, h, exec.Command(xnic, "doctor")); !strings.Contains(report, "xnic's, held by 3") {
		t.Errorf("the doctor says:\n%s", report)
	}
}

func TestDoctorChangesNothing(t *testing.T) {
	s := newSite(t, lab.Config{Queues: 4})
	h := s.Hosts[0]
	trace := func(args ...string) string {
		log := filepath.Join(t.TempDir(), "trace")
		cmd := exec.Command(need(t, "strace"), append([]string{"-f", "-o", log, "-e", "trace=%net,bpf,ioctl,openat"}, args...)...)
		cmd.Env = []string{"XNIC_KEY_FILE=" + s.key}
		textOf(t, h, cmd)
		text, err := os.ReadFile(log)
		check(t, err)
		return string(text)
	}
	changes := regexp.MustCompile(`BPF_LINK_\w+|BPF_PROG_ATTACH|BPF_OBJ_PIN|sa_family=AF_XDP|` +
		`ETHTOOL_S[A-Z]+\b|SIOCS\w+|O_WRONLY|O_RDWR|send\w+\(.*RTM_(NEW|SET|DEL)\w+`)

	// An endpoint shows that the trace would tell.
	server := s.Hosts[1].Addr.String() + ":7400"
	serveOn(t, s.Hosts[1], s.asUser(t, "0", nil, server))
	seen := changes.FindAllString(trace(s.program, "-n", "1", h.Addr.String()+":0", server), -1)
	if !slices.Contains(seen, "BPF_LINK_CREATE") || !slices.Contains(seen, "sa_family=AF_XDP") {
		t.Errorf("the trace of an endpoint shows only %q", seen)
	}
	if seen := changes.FindAllString(trace(xnic, "doctor"), -1); len(seen) > 0 {
		t.Errorf("the trace of the doctor shows %q", seen)
	}
}
