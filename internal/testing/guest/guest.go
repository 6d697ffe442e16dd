// Package guest boots Linux under QEMU, for tests that need a real driver or another kernel.
//
// A guest takes the place of a lab host: it gets that host's address, on a virtio-net or igb
// card that is bridged to the host's cable. Commands reach it through a second card,
// so they go on working whatever a test does to the first. Its files are in memory:
// BusyBox, the calling program under its own path, and what Config adds.
//
// It needs an amd64 machine with the Debian packages qemu-system-x86, busybox-static
// and kmod, and a kernel from fetch-kernels.sh.
package guest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	// Interface is the guest's name for the card with the host's address.
	Interface = "nic"
	// Card is QEMU's name for it, for Monitor.
	Card = "card"

	// bootTimeout allows for emulation on a busy machine.
	bootTimeout = 3 * time.Minute
)

// Config describes a guest.
type Config struct {
	Kernel    string   // a folder that fetch-kernels.sh has made
	IGB       bool     // the card is Intel's 82576, with RSS; this needs the kernel "cards"
	Queues    int      // of the card; a flow comes in where it last went out, or else by a hash; default 1
	Modules   []string // to load, besides those for the cards
	Programs  []string // to copy from PATH, with their shared libraries
	Libraries []string // that a program loads as it runs, to copy with those that they need
	Files     []string // files and folders to copy, each to the same absolute path
	BootArgs  []string // more for the kernel's command line
	QEMUArgs  []string // more for QEMU's; they come before the cards, as an IOMMU must
}

// A Guest is a running virtual machine.
type Guest struct {
	dir  string
	self string
	qemu *exec.Cmd

	// These are the two directions of the monitor.
	commands *json.Encoder
	replies  *json.Decoder
}

// Boot starts a guest in place of host, and returns once it takes commands. It is
// killed when the lab closes, at the latest.
func Boot(host *lab.Host, cfg Config) (*Guest, error) {
	cfg.Queues = cmp.Or(cfg.Queues, 1)
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("guest: %w", err)
	}
	dir, err := os.MkdirTemp("", "xnic-guest-")
	if err != nil {
		return nil, fmt.Errorf("guest: %w", err)
	}
	g := &Guest{dir: dir, self: self}
	if err := g.boot(host, cfg); err != nil {
		err = fmt.Errorf("guest: %w\n%s", err, g.Console())
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (g *Guest) boot(host *lab.Host, cfg Config) error {
	if err := g.buildImage(host, cfg); err != nil {
		return fmt.Errorf("build the image: %w", err)
	}
	if err := g.startQEMU(host, cfg); err != nil {
		return fmt.Errorf("start QEMU: %w", err)
	}
	if err := host.Do(func() error { return bridgeCards(host) }); err != nil {
		return fmt.Errorf("connect the cards: %w", err)
	}
	deadline := time.Now().Add(bootTimeout)
	for !strings.Contains(g.Console(), readyLine) {
		if err := g.Monitor("query-status", Arguments{}); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("not up after %v", bootTimeout)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

// Shell returns a command line that runs the words added to it in the guest, as root.
// It passes on the standard streams and the exit status, but no signals or environment,
// and works from any network namespace.
func (g *Guest) Shell() []string {
	return []string{g.self, shellArgument, strconv.Itoa(g.qemu.Process.Pid)}
}

// Command is exec.Command for the guest.
func (g *Guest) Command(words ...string) *exec.Cmd {
	return exec.Command(g.self, append(g.Shell()[1:], words...)...)
}

// Console returns what QEMU and the guest's kernel have printed.
func (g *Guest) Console() string {
	text, _ := os.ReadFile(g.path("console")) // there is none before QEMU starts
	return string(text)
}

// Close kills the guest, and removes its files.
func (g *Guest) Close() error {
	if g.qemu != nil {
		_ = g.qemu.Process.Kill() // it may have ended by itself
		_ = g.qemu.Wait()         // which reports the kill
	}
	return os.RemoveAll(g.dir)
}

func (g *Guest) path(name string) string { return filepath.Join(g.dir, name) }
