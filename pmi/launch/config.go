package launch

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/xnic-net/xnic/pmi/hosts"
)

// The defaults of Config's time limits.
const (
	DefaultLaunchTimeout = 30 * time.Second
	DefaultHostTimeout   = 20 * time.Second
	DefaultGrace         = 3 * time.Second
)

// Config describes a job. Only Args is required.
type Config struct {
	Args []string // the program and its arguments
	Env  []string // NAME=VALUE, on top of the environment that ranks inherit
	Dir  string   // the ranks' directory on every host; default: the current one
	MPI  bool     // have MPICH use xnic's libfabric provider, with a fresh key

	Ranks     int          // default: one for each slot
	Hosts     []hosts.Host // default: this host, with one slot
	Placement hosts.Placement
	BindCores bool // give each rank its own share of its host's cores

	RemoteShell []string // run as ssh would be; default: ssh, in batch mode
	Agent       string   // the program that calls Agent on other hosts; default: this one's path
	Flat        bool     // log in to every host from this one

	Stdin          *os.File // goes to rank 0; nil is empty
	Stdout, Stderr *os.File // nil discards
	Label          bool     // start each line with its rank

	// Signals carries what the caller's process receives. SIGUSR1 and SIGUSR2 go to the
	// ranks. SIGTSTP stops the caller's process, and the job runs on. Any other goes to
	// the ranks and ends the job, and a second one kills them at once.
	Signals <-chan os.Signal

	Timeout       time.Duration // for the whole job; default: none
	LaunchTimeout time.Duration // for each login
	HostTimeout   time.Duration // of silence, after which a host counts as lost
	Grace         time.Duration // between telling a rank to end and killing it
}

// A job is what every host is told. It travels as a gob, so a new field needs only a
// new wireVersion.
type job struct {
	Name          string
	Args          []string
	Env           []string // as on the launcher, without what belongs to a host
	Dir           string
	Mapping       []int // the node of each rank
	BindCores     bool
	Label         bool
	CheckProvider bool // it is meant to use xnic's libfabric provider

	RemoteShell []string
	Agent       string

	LaunchTimeout, HostTimeout, Grace time.Duration
}

func (c *Config) check() error {
	if len(c.Args) == 0 {
		return errors.New("no program to run")
	}
	if min(c.Timeout, c.LaunchTimeout, c.HostTimeout, c.Grace) < 0 {
		return errors.New("a time limit cannot be negative")
	}
	for _, setting := range c.Env {
		if strings.Index(setting, "=") < 1 {
			return fmt.Errorf("%q is not a variable in the form NAME=VALUE", setting)
		}
	}
	for _, host := range c.Hosts {
		if host.Name == "" || host.Name[0] == '-' {
			return fmt.Errorf("%q is not a host name", host.Name)
		}
	}
	return nil
}

// plan fills in the defaults, and decides where each rank runs.
func (c *Config) plan() (*job, []site, error) {
	if err := c.check(); err != nil {
		return nil, nil, err
	}
	sites, mapping, err := place(c.Hosts, c.Ranks, c.Placement)
	if err != nil {
		return nil, nil, err
	}
	dir, dirErr := filepath.Abs(c.Dir)
	self, selfErr := os.Executable()
	shell, shellErr := portableShell(c.RemoteShell)
	if err := errors.Join(dirErr, selfErr, shellErr); err != nil {
		return nil, nil, err
	}
	j := &job{
		Name:          "xnic-" + rand.Text(),
		Args:          c.Args,
		Env:           slices.Concat(portableEnv(os.Environ()), []string{"PWD=" + dir}, c.Env),
		Dir:           dir,
		Mapping:       mapping,
		BindCores:     c.BindCores,
		Label:         c.Label,
		RemoteShell:   shell,
		Agent:         cmp.Or(c.Agent, self),
		LaunchTimeout: cmp.Or(c.LaunchTimeout, DefaultLaunchTimeout),
		HostTimeout:   cmp.Or(c.HostTimeout, DefaultHostTimeout),
		Grace:         cmp.Or(c.Grace, DefaultGrace),
	}
	if c.MPI {
		err = j.configureMPI(sites, self)
	}
	return j, sites, err
}

// ranksOn lists the ranks of a node.
func (j *job) ranksOn(node int) (ranks []int) {
	for rank, n := range j.Mapping {
		if n == node {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// tick is the time between heartbeats. Waits for a host are counted in ticks, not read
// from the clock, so that a process that was suspended does not blame its peers.
func (j *job) tick() time.Duration {
	return max(time.Millisecond, min(500*time.Millisecond, j.HostTimeout/8, j.LaunchTimeout/8))
}

func (j *job) getenv(name string) string {
	for _, setting := range slices.Backward(j.Env) {
		if value, ok := strings.CutPrefix(setting, name+"="); ok {
			return value
		}
	}
	return ""
}
