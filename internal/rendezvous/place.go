package rendezvous

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic/pmi/hosts"
)

const (
	addrVariable  = "XNIC_RENDEZVOUS"
	rankVariable  = "XNIC_RANK"
	sizeVariable  = "XNIC_SIZE"
	jobVariable   = "XNIC_JOB_ID"
	indexVariable = "JOB_COMPLETION_INDEX" // of a Kubernetes indexed job, which has none for its size
)

// The ports of a default address lie above the ephemeral ones of Linux. A job has
// several to try, since another on its host may have hashed to the first.
const (
	firstPort   = 61000
	portCount   = 4000
	portsPerJob = 3
)

// A Place is what the environment says about a process and its job.
type Place struct {
	Rank, Size int
	// Job tells this job from others. It is empty if nothing names the job.
	Job string
	// Host and Ports say where rank 0 listens. It takes the first port that is free.
	Host  string
	Ports []uint16
	// Supervised says that a launcher reports the hosts that die.
	Supervised bool
	// Kubernetes says that ranks may start minutes apart, and that Host may be a service's name.
	Kubernetes bool
}

// A launcher is one that gives its processes their ranks, but no PMI-1 connection.
type launcher struct {
	rank, size string // the names of its variables
	job        func(environment) string
	firstHost  func(environment) (string, error) // empty if that is unknown
}

// Within a Slurm allocation mpirun starts its daemons with srun, so its own variables count first.
// A batch script has SLURM_PROCID and SLURM_NTASKS too, but only a step has SLURM_STEP_NUM_TASKS.
var launchers = []launcher{
	{rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", job: environment.mpirunJob, firstHost: environment.mpirunHost},
	{rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", job: environment.slurmJob, firstHost: environment.slurmHost},
}

// Locate reads the environment; pass os.Getenv. A process that nothing has made a rank is rank 0 of 1.
func Locate(getenv func(string) string) (Place, error) {
	env := environment(getenv)
	l := env.launcher()
	p := Place{Job: env.get(jobVariable)}
	p.Kubernetes = env.firstSet(indexVariable, "KUBERNETES_SERVICE_HOST") != ""

	// The index alone makes no job, since most indexed jobs are of independent processes.
	if env.firstSet(sizeVariable, rankVariable, addrVariable, l.size) == "" {
		return Place{Size: 1}, nil
	}
	rank := env.firstSet(rankVariable, l.rank, indexVariable)
	size := env.firstSet(sizeVariable, l.size)
	if err := p.readRank(env, rank, size); err != nil || p.Size == 1 {
		return p, err
	}
	// A script may make one job of several launches, whose ids differ.
	p.Supervised = l.size != "" && env.get(l.size) == strconv.Itoa(p.Size)
	if p.Supervised {
		p.Job = cmp.Or(p.Job, l.job(env))
	}
	err := p.readAddr(env, l)
	return p, err
}

// readRank takes the names of the two variables, either of which may be empty.
func (p *Place) readRank(env environment, rank, size string) (err error) {
	if size == "" {
		return fmt.Errorf("%s is set, but nothing gives the number of ranks: set %s, or unset %[1]s for a job of one",
			env.firstSet(rankVariable, addrVariable), sizeVariable)
	}
	p.Size, err = env.number(size, 1, hosts.MaxRanks)
	switch {
	case err != nil:
		return err
	case p.Size == 1 && rank != rankVariable:
		return nil // XNIC_SIZE=1 makes each of a launcher's processes a job of its own.
	case rank == "":
		return fmt.Errorf("%s is %d, but nothing gives this process its rank: set %s, from 0 to %d", size, p.Size, rankVariable, p.Size-1)
	}
	p.Rank, err = env.number(rank, 0, p.Size-1)
	if err != nil {
		return fmt.Errorf("%w, since %s is %d", err, size, p.Size)
	}
	return nil
}

func (p *Place) readAddr(env environment, l launcher) (err error) {
	if text := env.get(addrVariable); text != "" {
		return p.parseAddr(text)
	}
	if l.size != "" {
		p.Job = cmp.Or(p.Job, l.job(env))
		p.Host, err = l.firstHost(env)
	}
	if p.Host == "" {
		return errors.Join(err, fmt.Errorf("the job has %d ranks and no PMI connection: set %s on all of them "+
			"to rank 0's host and a free UDP port, as in n01:7400", p.Size, addrVariable))
	}
	hash := crc32.ChecksumIEEE([]byte(l.job(env)))
	for i := range uint32(portsPerJob) {
		p.Ports = append(p.Ports, uint16(firstPort+(hash+i)%portCount))
	}
	return nil
}

func (p *Place) parseAddr(text string) error {
	host, portText, err := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || port == 0 || host == "" || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("%s is %q and must be rank 0's host and a UDP port, as in n01:7400 or [fd00::1]:7400", addrVariable, text)
	}
	p.Host = host
	p.Ports = []uint16{uint16(port)}
	return nil
}

// addr returns the address with one of the ports.
func (p *Place) addr(port uint16) string { return net.JoinHostPort(p.Host, strconv.Itoa(int(port))) }

type environment func(name string) string

func (e environment) get(name string) string { return strings.TrimSpace(e(name)) }

// firstSet returns the first of the names whose variable is not blank, or "".
func (e environment) firstSet(names ...string) string {
	for _, name := range names {
		if name != "" && e.get(name) != "" {
			return name
		}
	}
	return ""
}

func (e environment) number(name string, least, most int) (int, error) {
	n, err := strconv.Atoi(e.get(name))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s is %q and must be a number from %d to %d", name, e(name), least, most)
	}
	return n, nil
}

// launcher returns the one that has started this process, or the zero value.
func (e environment) launcher() launcher {
	for _, l := range launchers {
		if e.get(l.size) != "" {
			return l
		}
	}
	return launcher{}
}

func (e environment) slurmJob() string {
	return "Slurm step " + e.get("SLURM_JOB_ID") + "." + e.get("SLURM_STEP_ID")
}

func (e environment) slurmHost() (string, error) { return e.firstOf("SLURM_STEP_NODELIST") }

func (e environment) mpirunJob() string {
	return "mpirun job " + cmp.Or(e.get("PMIX_NAMESPACE"), e.get("OMPI_MCA_ess_base_jobid"))
}

// mpirunHost relies on mpirun to start with the first node of an allocation. If it does not, rank 0 says so.
func (e environment) mpirunHost() (string, error) {
	if e.get("OMPI_COMM_WORLD_LOCAL_SIZE") == e.get("OMPI_COMM_WORLD_SIZE") {
		return "127.0.0.1", nil
	}
	return e.firstOf("SLURM_JOB_NODELIST")
}

// firstOf returns the first host of the list in a variable, or "" if that is not set.
func (e environment) firstOf(name string) (string, error) {
	if e.get(name) == "" {
		return "", nil
	}
	list, err := hosts.ParseList(e.get(name))
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return list[0].Name, nil
}
