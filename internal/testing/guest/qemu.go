package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

// memory must not exceed 1 GiB. As a module, virtio-net miscomputes the address of the header
// of zeros that it puts before zero-copy frames. With the kernel in its usual place that
// address is just past 1 GiB, where the card reads zeros if there is no memory.
const memory = "1G"

func (g *Guest) startQEMU(host *lab.Host, cfg Config) error {
	console, err := os.OpenFile(g.path("console"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer console.Close()
	qemu := emulator(cfg)
	qemu.Args = slices.Concat(qemu.Args, accelerator(), g.machine(cfg), cfg.QEMUArgs, cards(host, cfg))
	qemu.Stderr = console
	commands, commandsErr := qemu.StdinPipe()
	replies, repliesErr := qemu.StdoutPipe()
	if err := errors.Join(commandsErr, repliesErr); err != nil {
		return err
	}
	if err := host.Start(qemu); err != nil {
		return err
	}
	g.qemu = qemu
	g.commands = json.NewEncoder(commands)
	g.replies = json.NewDecoder(replies)
	return g.Monitor("qmp_capabilities", Arguments{})
}

// emulator returns the machine's QEMU, or for igb the newer one that lies beside the kernels.
// That one is built for another release's C library, so it starts through its own loader.
func emulator(cfg Config) *exec.Cmd {
	if !cfg.IGB {
		return exec.Command("qemu-system-x86_64")
	}
	usr := filepath.Join(cfg.Kernel, "../qemu/usr")
	libraries := filepath.Join(usr, "lib/x86_64-linux-gnu")
	cmd := exec.Command(filepath.Join(libraries, "ld-linux-x86-64.so.2"), "--library-path", libraries,
		filepath.Join(usr, "bin/qemu-system-x86_64"), "-L", filepath.Join(usr, "share/qemu"), "-L", filepath.Join(usr, "share/seabios"))
	cmd.Env = append(os.Environ(), "QEMU_MODULE_DIR="+filepath.Join(libraries, "qemu"))
	return cmd
}

// accelerator asks for KVM only with hardware behind it. Some sandboxes offer a
// /dev/kvm without, under which an ordinary kernel does not boot.
func accelerator() []string {
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, emulation still works
	// With a thread for each CPU, QEMU 7.2 may go on running code that another CPU has
	// rewritten. Linux rewrites its own through a breakpoint, and dies of a stale one.
	emulation := []string{"-accel", "tcg,thread=single", "-cpu", "max"}
	if flags := strings.Fields(string(info)); slices.Contains(flags, "vmx") || slices.Contains(flags, "svm") {
		return append([]string{"-accel", "kvm"}, emulation...) // QEMU takes the first that opens
	}
	return emulation
}

func (g *Guest) machine(cfg Config) []string {
	bootArgs := append([]string{
		"console=ttyS0", "loglevel=5", "panic=-1", "mitigations=off",
		"no_timer_check",    // it fails on a busy machine
		"cryptomgr.notests", // they are slow under emulation
		"nokaslr",           // see memory
	}, cfg.BootArgs...)
	return []string{
		"-machine", "q35", "-nodefaults", "-no-reboot", "-display", "none",
		"-m", memory,
		"-smp", strconv.Itoa(max(2, cfg.Queues)), // the driver uses a queue for each CPU
		"-qmp", "stdio",
		"-chardev", "file,id=console,append=on,path=" + g.path("console"), "-serial", "chardev:console",
		"-kernel", filepath.Join(cfg.Kernel, "vmlinuz"), "-initrd", g.path("image"), "-append", strings.Join(bootArgs, " "),
	}
}

func cards(host *lab.Host, cfg Config) []string {
	queues := cfg.Queues
	const tap = "tap,script=no,downscript=no,id=%[1]s,ifname=%[1]s,queues=%d"
	// The driver has zero-copy mode only for a device that goes through the DMA API.
	card := fmt.Sprintf("virtio-net-pci,romfile=,id=%s,bus=bay,netdev=%s,mac=%v,disable-legacy=on,iommu_platform=on",
		Card, cardTap, cardMAC(host))
	// Without these offloads there is no hardware GRO, beside which xnic would decline to attach.
	card += ",guest_tso4=off,guest_tso6=off,guest_ecn=off"
	if cfg.IGB {
		card = fmt.Sprintf("igb,romfile=,id=%s,bus=bay,netdev=%s,mac=%v", Card, cardTap, cardMAC(host))
		queues = 1 // of the tap; the card has RSS
	}
	if queues > 1 {
		// The tap picks the queue, since rss=on loses whole flows. If QEMU's hash moves a
		// frame to a ring with no buffers, as all are while the guest boots, QEMU stops
		// reading the tap queue that it came from. Only a refill of that queue's own ring
		// would start it again, and that ring may never need one.
		card += fmt.Sprintf(",mq=on,vectors=%d", 2*queues+2)
	}
	return []string{
		"-netdev", fmt.Sprintf(tap, controlTap, 1),
		"-device", fmt.Sprintf("virtio-net-pci,romfile=,netdev=%s,mac=%s", controlTap, controlMAC),
		"-device", "pcie-root-port,id=bay,chassis=1", // from which the card can be pulled
		"-netdev", fmt.Sprintf(tap, cardTap, queues), "-device", card,
	}
}
