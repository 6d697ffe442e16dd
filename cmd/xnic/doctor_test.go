package main

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/doctor"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// verdict runs a doctor, which must exit with the status, and returns its standard output.
func verdict(t *testing.T, cmd *exec.Cmd, run func(*exec.Cmd) error, status int) []byte {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := run(cmd); cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%v: %v, want status %d\n%s%s", cmd.Args, err, status, &stdout, &stderr)
	}
	return []byte(stdout.String())
}

func examine(t *testing.T, h *lab.Host, status int) doctor.Verdict {
	t.Helper()
	var r doctor.Report
	check(t, json.Unmarshal(verdict(t, command(t, "doctor", "--json", h.Interface), h.Run, status), &r))
	return r.Interfaces[0]
}

// mend runs the command of the first finding, as the operator would.
func mend(t *testing.T, h *lab.Host, v doctor.Verdict) {
	t.Helper()
	output(t, exec.Command("sh", "-c", strings.TrimPrefix(v.Findings[0].Command, "sudo ")), h.Run)
}

func openOn(t *testing.T, h *lab.Host) (endpoint *xnic.Endpoint) {
	labtest.Do(t, h, func() (err error) {
		endpoint, err = xnic.Open(xnic.Config{Addr: h.Addr.String() + ":0", Key: xnic.NewKey()})
		return err
	})
	t.Cleanup(func() { check(t, endpoint.Close()) })
	return endpoint
}

func TestDoctorPredictsTheDevice(t *testing.T) {
	for _, queues := range []int{1, 4} {
		h := labtest.New(t, lab.Config{Queues: queues, MTU: 9000}).Hosts[0]
		v := examine(t, h, 0)
		if nic := v.NIC; nic.Driver != "veth" || nic.Channels.Receive != queues || v.MTU != 9000 || nic.Program != nil ||
			nic.Features != nil && !slices.Contains(nic.Features, doctor.MultiBuffer) {
			t.Errorf("with %d queues the facts are %+v", queues, v)
		}
		info := openOn(t, h).Info()
		if v.Device != string(info.Device) || v.Attach != string(info.Attach) || v.ZeroCopy != info.ZeroCopy {
			t.Errorf("the doctor expects %+v, and the endpoint is %v", v, info)
		}
		v = examine(t, h, 0)
		if v.NIC.Program == nil || v.NIC.Program.Holders != 1 || v.NIC.Program.Mode != string(info.Attach) {
			t.Errorf("beside an endpoint the program is %+v", v.NIC.Program)
		}
	}
}

func TestDoctorWithoutPrivileges(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	openOn(t, h)
	cmd := command(t, "doctor")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	text := string(verdict(t, cmd, h.Run, 2))
	for _, want := range []string{"capabilities   none", "veth", "xnic's, held by 1", "auto picks     udp", "=ep " + binary} {
		if !strings.Contains(text, want) {
			t.Errorf("the report lacks %q", want)
		}
	}
	t.Log(text)
}

func TestDoctorsCommandsMend(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	verdict(t, command(t, "doctor", "nonesuch"), h.Run, 3)

	check(t, h.SetLink(false))
	v := examine(t, h, 3)
	mend(t, h, v)
	examine(t, h, 0)

	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 2), asm.Return()}})
	check(t, err)
	defer program.Close()
	labtest.Do(t, h, func() error {
		link, err := netlink.LinkByName(h.Interface)
		if err != nil {
			return err
		}
		return netlink.LinkSetXdpFdWithFlags(link, program.FD(), nl.XDP_FLAGS_SKB_MODE|unix.XDP_FLAGS_UPDATE_IF_NOEXIST)
	})
	v = examine(t, h, 2)
	if v.Device != "udp" {
		t.Errorf("beside a foreign program the doctor expects %s", v.Device)
	}
	mend(t, h, v)
	examine(t, h, 0)
}

func TestDoctorCountsQueuesNotProcesses(t *testing.T) {
	h := labtest.New(t, lab.Config{Queues: 2}).Hosts[0]
	background(t, command(t, "keep", h.Interface), h.Start)("keeping the XDP program on " + h.Interface)
	for i, want := range []xnic.Device{xnic.DeviceXDP, xnic.DeviceXDP, xnic.DeviceUDP} {
		if v, got := examine(t, h, 0), openOn(t, h).Info().Device; v.Device != string(want) || got != want {
			t.Errorf("for endpoint %d the doctor expects %s, and it gets %s, want %s", i, v.Device, got, want)
		}
	}
}
