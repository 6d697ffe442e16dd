//go:build dpdk

package hwtest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// A console runs build/xnic-dpdk's commands in a lab.
type console struct {
	t       *testing.T
	lab     *lab.Lab
	program string
	env     []string
}

func (c *console) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), c.program, args...)
	cmd.Env = slices.Concat(os.Environ(), c.env)
	return cmd
}

// serve returns once the command has logged the phrase. It ends with the test, the latest
// first, so that a client does not outlive its manager.
func (c *console) serve(host int, phrase string, args ...string) {
	c.t.Helper()
	cmd := exec.Command(c.program, args...)
	cmd.Env = slices.Concat(os.Environ(), c.env)
	log, err := cmd.StderrPipe()
	check(c.t, err)
	check(c.t, c.lab.Hosts[host].Start(cmd))
	c.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // Wait tells if it has ended before
		rest, _ := io.ReadAll(log)              // it is only for the report
		_ = cmd.Wait()
		if !cmd.ProcessState.Success() {
			c.t.Errorf("%v: %v\n%s", args, cmd.ProcessState, rest)
		}
	})
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), phrase); c.t.Log(lines.Text()) {
		if !lines.Scan() {
			c.t.Fatalf("%v never said %q", args, phrase)
		}
	}
}

// measure runs a brief benchmark from the first host, and checks what carried it.
func (c *console) measure(device xnic.Device, args ...string) {
	c.t.Helper()
	var output strings.Builder
	cmd := c.command(append(args, "--json", "--sizes=8", "--rounds=1", "--duration=5ms")...)
	cmd.Stdout = &output
	cmd.Stderr = c.t.Output()
	check(c.t, c.lab.Hosts[0].Run(cmd))
	var report bench.Report
	check(c.t, json.Unmarshal([]byte(output.String()), &report))
	traffic := report.Traffic.Client
	carried := traffic.Node
	if device == xnic.DeviceDPDK {
		carried = traffic.DPDK
	}
	if carried == 0 || traffic.Kernel+traffic.XDP > 0 {
		c.t.Errorf("%s did not carry it: %+v", device, report.Traffic)
	}
	wantMention(c.t, report.Endpoint, fmt.Sprintf("%s on %v:", device, bareAddr(c.lab.Hosts[0].Addr)))
}

func TestDPDKCommands(t *testing.T) {
	program := compile(t, "1", "build", "-tags=dpdk", "../cmd/xnic")
	key := filepath.Join(t.TempDir(), "key")
	check(t, exec.Command(program, "keygen", "--output", key).Run())
	for _, device := range []xnic.Device{xnic.DeviceNode, xnic.DeviceDPDK} {
		t.Run(string(device), func(t *testing.T) {
			l, _ := labHosts(t, lab.Config{})
			shell, err := l.ShellProgram(l.RemoteShell(program))
			check(t, err)
			a, b := l.Hosts[0].Addr, l.Hosts[1].Addr
			c := &console{
				t: t, lab: l, program: program,
				env: []string{
					"XNIC_DEVICE=" + string(device), "XNIC_DPDK_ARGS=" + packetPort, "XNIC_NODE_SOCKET=" + nodeSocket,
					"XNIC_KEY_FILE=" + key,
				},
			}
			launch := []string{"run", "--stdin=none", "--rsh", shell, "--hosts", fmt.Sprintf("%v,%v", a, b)}
			if device == xnic.DeviceNode {
				c.serve(0, "serving", "node", "--dpdk", bareAddr(a).String())
				c.serve(1, "serving", "node", "--dpdk", bareAddr(b).String(), "--dpdk-args", packetPort, "--gateway", a.String()+"/24")
			} else {
				c.env = append(c.env, "XNIC_DPDK_ADDR="+bareAddr(a).String())
				crowded := c.command(append(launch, program, "bench")...)
				var said strings.Builder
				crowded.Stderr = &said
				if l.Hosts[0].Run(crowded) == nil || !strings.Contains(said.String(), "a DPDK port serves one process") {
					t.Errorf("two ranks with one address: %s", &said)
				}
				launch = append(launch, "--env", fmt.Sprintf("XNIC_DPDK_ADDR=%v=%v,%v=%v", a, bareAddr(a), b, bareAddr(b)))
			}
			c.measure(device, append(launch, program, "bench")...)

			server := bareAddr(b).String() + ":7400"
			c.serve(1, "listening", "bench", "--listen", server)
			c.measure(device, "bench", "--connect", server)
		})
	}
}
