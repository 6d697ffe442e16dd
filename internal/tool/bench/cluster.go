package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// PinCommand is the subcommand of xnic bench that calls Pin.
const PinCommand = "pin"

// A cluster is two lab hosts with a CPU each, on which xnic run starts any program, be
// it xnic's or MPI's, in the same way. Its owner closes it.
type cluster struct {
	*lab.Lab
	cpus        []int
	self, shell string // the xnic command, and the stand-in for ssh
}

// newCluster takes the path of the xnic command.
func newCluster(self string) (*cluster, error) {
	cpus, err := twoCPUs()
	if err != nil {
		return nil, err
	}
	l, err := newLab(lab.Config{})
	if err != nil {
		return nil, err
	}
	shell, err := l.ShellProgram(l.RemoteShell(self))
	if err != nil {
		l.Close()
		return nil, err
	}
	return &cluster{l, cpus, self, shell}, nil
}

func (c *cluster) hostList() string { return fmt.Sprintf("%v,%v", c.Hosts[0].Addr, c.Hosts[1].Addr) }

// pinned returns the command line of a rank.
func (c *cluster) pinned(program ...string) []string {
	return append([]string{c.self, "bench", PinCommand, fmt.Sprintf("%d,%d", c.cpus[0], c.cpus[1])}, program...)
}

// launcher returns the start of a command line for a job of one rank a host.
func (c *cluster) launcher() []string {
	return []string{c.self, "run", "--stdin=none", "--rsh", c.shell, "--hosts", c.hostList()}
}

// run runs such a job, with env added to its environment, and returns what it printed.
func (c *cluster) run(ctx context.Context, env []string, program ...string) (*bytes.Buffer, error) {
	stdout, _, err := capture(ctx, env, slices.Concat(c.launcher(), c.pinned(program...)))
	return stdout, err
}

func capture(ctx context.Context, env, argv []string) (stdout, stderr *bytes.Buffer, err error) {
	stdout, stderr = new(bytes.Buffer), new(bytes.Buffer)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), env...), stdout, stderr, time.Second
	if err := cmd.Run(); err != nil {
		return nil, nil, fmt.Errorf("%w\n%s%s", err, stdout, stderr)
	}
	return stdout, stderr, nil
}

// bytesCarried counts what has crossed the link, in both directions.
func (c *cluster) bytesCarried() (n uint64, err error) {
	err = c.Hosts[0].Do(func() error {
		link, err := netlink.LinkByName(c.Hosts[0].Interface)
		if err == nil {
			n = link.Attrs().Statistics.RxBytes + link.Attrs().Statistics.TxBytes
		}
		return err
	})
	return n, err
}

// Pin turns a rank into a program that has only the rank's CPU from a list such as "0,1".
func Pin(list string, program []string) error {
	cpus := strings.Split(list, ",")
	rank, err := strconv.ParseUint(cmp.Or(os.Getenv("PMI_RANK"), os.Getenv("OMPI_COMM_WORLD_RANK")), 10, 31)
	if err != nil {
		return fmt.Errorf("read PMI_RANK: %w", err)
	}
	cpu, err := strconv.Atoi(cpus[int(rank)%len(cpus)])
	if err != nil {
		return fmt.Errorf("read the list of CPUs: %w", err)
	}
	runtime.LockOSThread() // The program has the affinity of the thread that starts it.
	if err := affinity.Pin(cpu); err != nil {
		return err
	}
	return fmt.Errorf("start %s: %w", program[0], unix.Exec(program[0], program, os.Environ()))
}
