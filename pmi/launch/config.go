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

// Config describes a job. Only Args or Programs is required.
type Config struct {
	Args []string // the program and its arguments
	Env  []string // NAME=VALUE, on top of the environment that ranks inherit
	Dir  string   // the ranks' directory on every host; default: the current one
	MPI  bool     // have MPICH use xnic's libfabric provider, with a fresh key

	// Programs replaces Args and Ranks, for a job of several programs.
	Programs []Program

	// OpenMPISingletons lets Open MPI programs start, though each rank then runs alone.
	OpenMPISingletons bool

	Ranks        int          // default: one for each slot
	Hosts        []hosts.Host // default: this host, with one slot
	RanksPerHost int          // if above zero, replaces every host's slots
	Placement    hosts.Placement
	BindCores    bool // give each rank its own share of its host's cores

	RemoteShell []string // run as ssh would be; default: ssh, in batch mode
	Agent       string   // the program that calls Agent on other hosts; default: this one's path
	Flat        bool     // log in to every host from this one

	Stdin          *os.File // goes to rank 0; nil is empty
	Stdout, Stderr *os.File // nil discards
	Label          bool     // start each line with its rank

	// Signals carries what the caller's process receives. SIGUSR1 and SIGUSR2 go to the
	// ranks. SIGTSTP stops the ranks and the caller's process, until that is continued. Any
	// other goes to the ranks and ends the job, and a later one kills them at once.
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
	Programs      []program
	Env           []string // as on the launcher, without what belongs to a host
	Mapping       []int    // the node of each rank
	BindCores     bool
	Label         bool
	CheckProvider bool // rank 0 is meant to use xnic's libfabric provider

	RemoteShell []string
	Agent       string

	LaunchTimeout, HostTimeout, Grace time.Duration

	// These stay with the launcher.
	warnings    []string
	openMPISign []byte // in the output, it shows that a rank uses Open MPI; nil if that is allowed
}

func (c *Config) programs() []Program {
	if len(c.Programs) > 0 {
		return c.Programs
	}
	return []Program{{Args: c.Args, Ranks: c.Ranks}}
}

func (c *Config) check() error {
	if len(c.Programs) > 0 && (len(c.Args) > 0 || c.Ranks != 0) {
		return errors.New("a job has either Programs, or Args and Ranks")
	}
	if min(c.Timeout, c.LaunchTimeout, c.HostTimeout, c.Grace) < 0 {
		return errors.New("a time limit cannot be negative")
	}
	ownHosts := hasOwnHosts(c.Programs)
	for _, p := range c.programs() {
		if len(p.Args) == 0 {
			return errors.New("no program to run")
		}
		if ownHosts && len(p.Hosts) == 0 {
			return fmt.Errorf("%q has no hosts: name hosts for every program, or only before the first for the whole job", p.Args[0])
		}
		if err := cmp.Or(checkSettings(p.Env), checkHosts(p.Hosts)); err != nil {
			return err
		}
	}
	return cmp.Or(checkSettings(c.Env), checkHosts(c.Hosts))
}

func checkSettings(env []string) error {
	for _, setting := range env {
		if strings.Index(setting, "=") < 1 {
			return fmt.Errorf("%q is not a variable in the form NAME=VALUE", setting)
		}
	}
	return nil
}

func checkHosts(all []hosts.Host) error {
	for _, host := range all {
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
	hostname, hostnameErr := os.Hostname()
	self, selfErr := os.Executable()
	shell, shellErr := portableShell(c.RemoteShell)
	if err := errors.Join(hostnameErr, selfErr, shellErr); err != nil {
		return nil, nil, err
	}
	hostOfRank, counts, err := c.placeRanks(hostname)
	if err != nil {
		return nil, nil, err
	}
	programs, err := c.planPrograms(counts)
	if err != nil {
		return nil, nil, err
	}
	sites, mapping := sitesOf(hostOfRank, hostname)
	j := &job{
		Name:          "xnic-" + rand.Text(),
		Programs:      programs,
		Env:           portableEnv(os.Environ()),
		Mapping:       mapping,
		BindCores:     c.BindCores,
		Label:         c.Label,
		RemoteShell:   shell,
		Agent:         cmp.Or(c.Agent, self),
		LaunchTimeout: cmp.Or(c.LaunchTimeout, DefaultLaunchTimeout),
		HostTimeout:   cmp.Or(c.HostTimeout, DefaultHostTimeout),
		Grace:         cmp.Or(c.Grace, DefaultGrace),
	}
	j.warnOfOverridden(c)
	if c.MPI {
		if err := j.configureMPI(sites, self); err != nil {
			return nil, nil, err
		}
	}
	if len(mapping) > 1 && !c.OpenMPISingletons {
		err = j.refuseOpenMPI(c, sites)
	}
	return j, sites, err
}

// planPrograms describes the programs for the hosts, given each one's number of ranks.
func (c *Config) planPrograms(counts []int) (programs []program, err error) {
	end := 0
	for i, p := range c.programs() {
		dir, err := filepath.Abs(cmp.Or(p.Dir, c.Dir))
		if err != nil {
			return nil, err
		}
		end += counts[i]
		env := slices.Concat([]string{"PWD=" + dir}, c.Env, p.Env)
		programs = append(programs, program{Args: p.Args, Env: env, Dir: dir, End: end})
	}
	return programs, nil
}

// complete reports whether an agent can act on the job.
func (j *job) complete() bool {
	for _, p := range j.Programs {
		if !p.complete() {
			return false
		}
	}
	return len(j.RemoteShell) > 0 && j.appNum(len(j.Mapping)-1) >= 0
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
