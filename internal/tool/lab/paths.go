package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab/emulator"
)

const switchName = "xnic-lab-switch"

var errNoEmulator = errors.New("lab: paths are made by the emulator: set Config.Emulate")

// A switchProcess runs an emulator.Switch. It is a process so that all its threads can have real-time
// priority: a goroutine on one such thread would wait for the others whenever the runtime preempts it.
type switchProcess struct {
	ns  *namespace
	cmd *exec.Cmd

	mu       sync.Mutex // keeps a request and its reply together
	requests *json.Encoder
	replies  *json.Decoder
}

// A switchRequest follows the emulator.Config on the process's input. Its reply is the host's counters.
type switchRequest struct {
	Host int
	Path *emulator.Path // replaces the host's, if not nil
}

// Like the reaper, the switch is a copy of whichever program built the lab.
func init() {
	if len(os.Args) == 1 && os.Args[0] == switchName {
		if err := serveSwitch(); err != nil {
			fmt.Fprintln(os.Stderr, "lab: the emulator:", err)
		}
		unix.Exit(0)
	}
}

func serveSwitch() error {
	requests := json.NewDecoder(os.Stdin)
	replies := json.NewEncoder(os.Stdout)
	var cfg emulator.Config
	if err := requests.Decode(&cfg); err != nil {
		return err
	}
	s, err := emulator.Open(cfg)
	if err != nil {
		return err
	}
	raisePriority()
	go s.Run()
	for requests.More() {
		var r switchRequest
		if err := requests.Decode(&r); err != nil {
			return err
		}
		if r.Path != nil {
			s.SetPath(r.Host, *r.Path)
		}
		if err := replies.Encode(s.Counters(r.Host)); err != nil {
			return err
		}
	}
	return nil
}

// raisePriority lets this process preempt the hosts' programs, which may spin. Where the system
// refuses, the switch still works, and its counters show how late it is.
func raisePriority() {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		_ = unix.SchedSetAttr(id, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0)
	}
}

func (l *Lab) wireEmulator(cfg Config) error {
	ns, err := newNamespace()
	if err != nil {
		return err
	}
	l.emulator = &switchProcess{ns: ns}
	layout := emulator.Config{MTU: cfg.MTU}
	for i, h := range l.Hosts {
		h.far = port{ns: ns, name: fmt.Sprint("port", i)}
		if err := h.plug(cfg, nil); err != nil {
			return err
		}
		if err := errors.Join(h.far.set(true), h.Do(disableOffloads)); err != nil {
			return err
		}
		link, err := ns.netlink.LinkByName(h.far.name)
		if err != nil {
			return fmt.Errorf("find the port of %v: %w", h.Addr, err)
		}
		layout.Hosts = append(layout.Hosts, emulator.Host{MAC: h.MAC, Ifindex: link.Attrs().Index})
	}
	return l.emulator.start(layout)
}

// disableOffloads has a host's kernel finish its checksums and cut its GSO batches into packets,
// so that the switch gets the frames that a wire would carry.
func disableOffloads() error {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return fmt.Errorf("open ethtool's socket: %w", err)
	}
	defer tool.Close()
	if err := tool.Change(Interface, map[string]bool{"tx-checksum-ip-generic": false, "tx-udp-segmentation": false}); err != nil {
		return fmt.Errorf("turn off the offloads of %s: %w", Interface, err)
	}
	return nil
}

func (s *switchProcess) start(layout emulator.Config) error {
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{switchName}, Dir: "/", Stderr: os.Stderr,
		Env:         []string{"GOMAXPROCS=2"},         // The switch never gives up its own, and requests need another.
		SysProcAttr: &unix.SysProcAttr{Setpgid: true}, // Ctrl-C is for the lab's owner to act on.
	}
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := s.ns.start(cmd); err != nil {
		return fmt.Errorf("start the emulator: %w", err)
	}
	s.cmd = cmd
	s.requests = json.NewEncoder(stdin)
	s.replies = json.NewDecoder(stdout)
	if err := s.requests.Encode(layout); err != nil {
		return fmt.Errorf("start the emulator: %w", err)
	}
	_, err := s.call(switchRequest{}) // The first reply shows that it forwards.
	return err
}

func (s *switchProcess) call(r switchRequest) (counters emulator.Counters, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.requests.Encode(r)
	if err == nil {
		err = s.replies.Decode(&counters)
	}
	if err != nil {
		return counters, fmt.Errorf("the emulator has ended: %w", err)
	}
	return counters, nil
}

func (s *switchProcess) close() error {
	err := s.ns.close()
	if s.cmd != nil {
		_ = s.cmd.Wait() // Closing its namespace has killed it.
	}
	return err
}

// SetPath sets what happens to the frames that any host sends to this one. It may be called while they flow.
func (l *Lab) SetPath(to *Host, path emulator.Path) error {
	if err := path.Check(); err != nil {
		return fmt.Errorf("lab: the path to %v: %w", to.Addr, err)
	}
	_, err := l.callSwitch(to, &path)
	return err
}

// PathCounters returns what the path to a host has done since the lab was built.
func (l *Lab) PathCounters(to *Host) (emulator.Counters, error) { return l.callSwitch(to, nil) }

func (l *Lab) callSwitch(to *Host, path *emulator.Path) (emulator.Counters, error) {
	if l.emulator == nil {
		return emulator.Counters{}, errNoEmulator
	}
	return l.emulator.call(switchRequest{Host: slices.Index(l.Hosts, to), Path: path})
}
