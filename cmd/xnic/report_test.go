package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// standIn takes the place of package hwtest, which takes long to link. It fails after it has
// reached its copy on the peer in the way that the real one does.
const standIn = `#!/bin/sh
if [ "$1" = agent ]; then exec ip -brief address show eth0; fi
echo "testing $XNIC_HWTEST_ADDR and $XNIC_HWTEST_PEER with $XNIC_SPIN$XNIC_KEY"
sh -c "$XNIC_HWTEST_PEER_COMMAND" | tr -s ' '
exit 1
`

func TestReportOnTwoHosts(t *testing.T) {
	const secret = "not-for-the-report"
	l := labtest.New(t, lab.Config{})
	dir, peerDir := t.TempDir(), t.TempDir()
	tests, file := filepath.Join(dir, "the tests"), filepath.Join(dir, "report.md")
	check(t, os.WriteFile(tests, []byte(standIn), 0o700))
	report := func(addr, login string) *exec.Cmd {
		cmd := command(t, "report", addr, "10.77.0.2", "--login", login, "--rsh", strings.Join(l.RemoteShell(binary), " "),
			"--tests", tests, "--bench", "--rounds 2 --sizes 8,64K --duration 5ms", "-o", file)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + peerDir, "XNIC_SPIN=50us", "XNIC_KEY=" + secret,
			"XNIC_KEY_FILE=" + secret, "TOKEN=" + secret}
		return cmd
	}
	verdict(t, report("10.77.0.1", "10.77.0.2"), l.Hosts[0].Run, 1)
	written, err := os.ReadFile(file)
	check(t, err)
	text := string(written)
	for want, times := range map[string]int{
		`"driver": "veth"`: 2, `"kernel": "`: 2, `"offloads": [`: 2, "xnic ÷ baseline": 2, "Endpoint: xdp": 1, "Endpoint: udp": 1,
		"testing 10.77.0.1:7400 and 10.77.0.2:7400 with 50us\n": 1, "UP 10.77.0.2/16": 1, "Failed: Hardware tests.": 1, secret: 0,
	} {
		if got := strings.Count(text, want); got != times {
			t.Errorf("the report has %q %d times, want %d", want, got, times)
		}
	}
	if left, err := os.ReadDir(peerDir); err != nil || len(left) > 0 {
		t.Errorf("the peer is left with %v, %v", left, err)
	}
	if t.Failed() {
		t.Log(text)
	}

	for remedy, cmd := range map[string]*exec.Cmd{
		"ip address lists them": report("10.77.0.9", "10.77.0.2"),
		"--login and --rsh":     report("10.77.0.1", "10.77.0.9"),
	} {
		var said strings.Builder
		cmd.Stderr = &said
		if err := l.Hosts[0].Run(cmd); err == nil || !strings.Contains(said.String(), remedy) {
			t.Errorf("got %v and %q, want %q", err, &said, remedy)
		}
	}
}
