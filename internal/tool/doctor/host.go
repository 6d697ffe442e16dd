package doctor

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// lockCapability lifts the limit on locked memory, so a high limit can stand in for it.
const lockCapability = "cap_ipc_lock"

// capabilities lists what AF_XDP takes, by the names that setcap knows.
var capabilities = []struct {
	name string
	bit  int
}{
	{"cap_bpf", unix.CAP_BPF},
	{"cap_net_admin", unix.CAP_NET_ADMIN},
	{"cap_net_raw", unix.CAP_NET_RAW},
	{"cap_perfmon", unix.CAP_PERFMON},
	{lockCapability, unix.CAP_IPC_LOCK},
}

func gatherHost() (h Host, err error) {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return h, fmt.Errorf("read the kernel's release: %w", err)
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil {
		return h, fmt.Errorf("read the limit on locked memory: %w", err)
	}
	nodes, _ := filepath.Glob("/sys/devices/system/node/node[0-9]*") // only a bad pattern fails
	h = Host{Kernel: unix.ByteSliceToString(system.Release[:]), LockedMemory: int64(limit.Cur), NUMANodes: max(1, len(nodes))}
	if err := tryXDP(); err != nil {
		h.XDPRefusal = err.Error()
	}
	if h.Executable, err = os.Executable(); err != nil {
		return h, err
	}
	h.Capabilities, err = heldCapabilities()
	return h, err
}

func heldCapabilities() ([]string, error) {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return nil, fmt.Errorf("read this process's capabilities: %w", err)
	}
	held := []string{}
	for _, c := range capabilities {
		if sets[c.bit/32].Effective&(1<<(c.bit%32)) != 0 {
			held = append(held, c.name)
		}
	}
	return held, nil
}

// tryXDP makes a socket and a program and drops them, neither bound nor attached.
// Capabilities do not show a seccomp filter, a user namespace or the kernel's configuration.
func tryXDP() error {
	socket, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("make an AF_XDP socket: %w", err)
	}
	defer unix.Close(socket)
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.XDP, Flags: unix.BPF_F_XDP_HAS_FRAGS,
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	if err != nil {
		return err
	}
	return program.Close()
}
