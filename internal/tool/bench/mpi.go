package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

const overTCP, overUCX = "tcp", "UCX"

// An MPIReport compares the transports under MPI.
type MPIReport struct {
	CPUs      []int       `json:"cpus"`
	Rounds    int         `json:"rounds"`
	Sizes     []MPISize   `json:"sizes"`
	Bursts    []MPIBurst  `json:"bursts"`
	HPCC      *HPCCReport `json:"hpcc,omitempty"`
	WhyNoHPCC string      `json:"why_no_hpcc,omitempty"`
	// Applications lists the real programs, each with its rate or why it did not run.
	Applications []MPIApplication `json:"applications"`
	// Endpoint and Traffic are what xnic's ranks say of themselves.
	Endpoint string  `json:"endpoint"`
	Traffic  Traffic `json:"traffic"`
	// LinkBytes is what the veth pair has counted under each transport.
	LinkBytes map[string]uint64 `json:"link_bytes"`
}

// An MPISize holds MPICH's figures for one size of message.
type MPISize struct {
	Size        int        `json:"size"`
	Latency     Comparison `json:"latency_us"`
	Allreduce   Comparison `json:"allreduce_us"`
	MessageRate Comparison `json:"messages_per_second"`
	Bandwidth   Comparison `json:"bytes_per_second"`
}

// An MPIBurst holds the delay of the last of some short sends, after which the sender computes.
type MPIBurst struct {
	Length int        `json:"length"`
	Delay  Comparison `json:"delay_us"`
}

// A Comparison is one figure over each transport.
type Comparison struct {
	Xnic float64 `json:"xnic"`
	TCP  float64 `json:"tcp"`
	UCX  float64 `json:"ucx"`
	// Gain is how many times better xnic is than the better baseline. Below 1 it is worse.
	Gain float64 `json:"gain"`
}

// compare takes the median of one figure over each transport's rounds. best picks the better figure.
func compare[R any](rounds [][]R, best func([]float64) float64, of func(R) float64) Comparison {
	c := Comparison{Xnic: median(collect(rounds[0], of)), TCP: median(collect(rounds[1], of)), UCX: median(collect(rounds[2], of))}
	baseline := best([]float64{c.TCP, c.UCX})
	c.Gain = ratio(max(c.Xnic, baseline), min(c.Xnic, baseline))
	if best([]float64{c.Xnic, baseline}) != c.Xnic {
		c.Gain = ratio(1, c.Gain)
	}
	return c
}

// An mpiStudy runs MPI programs over each transport.
type mpiStudy struct {
	*Harness
	env    map[string][]string // the variables that select a transport, by its name
	report MPIReport
}

var mpiTransports = []string{string(Xnic), overTCP, overUCX}

// MPI times the same MPI programs over xnic and over its baselines, on two lab hosts.
func MPI(h *Harness) (fmt.Stringer, error) {
	if err := h.openLab(lab.Config{}); err != nil {
		return nil, err
	}
	missing := fmt.Errorf("%s is missing: name with --mpicc an MPICH that has libfabric and UCX, such as conda-forge's", h.mpicc())
	argv, err := h.mpiProgram(h.mpicc(), "pairs", missing)
	if errors.Is(err, needsOwnCPU) {
		return nil, errors.New("this benchmark needs two CPUs, since the baselines never yield one")
	} else if err != nil {
		return nil, err
	}
	key := filepath.Join(h.tempDir.path, "key")
	if err := os.WriteFile(key, []byte(xnic.FormatKey(h.key)), 0o600); err != nil {
		return nil, err
	}
	providers := append(filepath.SplitList(os.Getenv("FI_PROVIDER_PATH")), filepath.Dir(h.self))
	overXnic := []string{
		"MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=xnic", "FI_XNIC_REPORT=1", "FI_PROVIDER_PATH=" + strings.Join(providers, ":"),
		"XNIC_KEY_FILE=" + key, "XNIC_IFACE=" + lab.Interface,
	}
	for name, value := range map[string]string{"DEVICE": string(h.Device), "PROTECTION": string(h.Protection), "ATTACH": string(h.Attach)} {
		if value != "" {
			overXnic = append(overXnic, "XNIC_"+name+"="+value)
		}
	}
	s := mpiStudy{
		Harness: h,
		env:     map[string][]string{string(Xnic): overXnic, overTCP: mpichOverLibfabric, overUCX: mpichOverUCX},
		report:  MPIReport{CPUs: h.conditions.CPUs, Rounds: h.Rounds, LinkBytes: map[string]uint64{}},
	}
	if err := s.timePairs(argv); err != nil {
		return nil, err
	}
	if err := s.timeHPCC(); err != nil {
		return nil, err
	}
	return &s.report, s.timeApplications()
}

// runOver runs an MPI job over a transport.
func (s *mpiStudy) runOver(transport string, env, argv []string) (jobOutput, error) {
	out, err := s.runJob(slices.Concat([]string{"IPATH_NO_BACKTRACE=1"}, s.env[transport], env), argv)
	s.report.LinkBytes[transport] += out.linkBytes
	if transport != string(Xnic) {
		return out, err
	}
	if err == nil {
		err = s.readRankReports(out.stderr)
	}
	if err != nil {
		err = fmt.Errorf("%w\nthe MPI needs libfabric, and the provider from \"make ofi\" beside this command or in FI_PROVIDER_PATH", err)
	}
	return out, err
}

// readRankReports reads what both ranks print under FI_XNIC_REPORT, and checks which device carried their data.
func (s *mpiStudy) readRankReports(stderr string) error {
	const opening = `{"xnic":`
	texts := strings.Split(stderr, opening)[1:]
	if len(texts) != 2 {
		return fmt.Errorf("%d of the two ranks used xnic\n%s", len(texts), stderr)
	}
	for _, text := range texts {
		var r struct {
			Info  xnic.Info  `json:"xnic"`
			Stats xnic.Stats `json:"stats"`
		}
		if err := json.NewDecoder(strings.NewReader(opening + text)).Decode(&r); err != nil {
			return fmt.Errorf("read a rank's report: %w", err)
		}
		t := trafficIn(r.Stats)
		withoutGSO := t // GSO batches are meant to go through the kernel.
		withoutGSO.Kernel -= min(t.Kernel, r.Stats.Link.InTrains+r.Stats.Link.FromTrains)
		if r.Info.Device == xnic.DeviceXDP && !withoutGSO.mostly(t.XDP) || t.mostly(t.Shared) {
			return fmt.Errorf("a rank's packets did not take its device, %s: %s", r.Info.Device, t)
		}
		s.report.Endpoint = r.Info.String()
		s.report.Traffic.add(t)
	}
	return nil
}

// timePairs runs mpi/pairs.c, which prints three timings for each size: round trips, windows and allreduces.
// One for each length of a burst follows.
func (s *mpiStudy) timePairs(argv []string) error {
	for _, size := range s.Sizes {
		argv = append(argv, strconv.Itoa(size), strconv.Itoa(windowLength(size)))
	}
	const perSize = 3
	firstBurst := perSize * len(s.Sizes)
	rounds, err := alternate(s.Harness, mpiTransports, func(transport string) ([]timing, error) {
		out, err := s.runOver(transport, nil, s.underLauncher(argv...))
		if err != nil {
			return nil, err
		}
		return decodeJob(out, firstBurst+len(burstLengths), func(i int, t timing) int {
			if i >= firstBurst {
				return t.calls() * burstLengths[i-firstBurst] * wordSize
			}
			size := s.Sizes[i/perSize]
			messages := [perSize]int{2, windowLength(size), 1}
			return t.calls() * messages[i%perSize] * size
		})
	})
	if err != nil {
		return err
	}
	for i, size := range s.Sizes {
		rate := func(t []timing) float64 { return 1e6 * float64(windowLength(size)) / t[perSize*i+1].microseconds() }
		s.report.Sizes = append(s.report.Sizes, MPISize{
			Size:        size,
			Latency:     compare(rounds, slices.Min, func(t []timing) float64 { return t[perSize*i].microseconds() / 2 }),
			Allreduce:   compare(rounds, slices.Min, func(t []timing) float64 { return t[perSize*i+2].microseconds() }),
			MessageRate: compare(rounds, slices.Max, rate),
			Bandwidth:   compare(rounds, slices.Max, func(t []timing) float64 { return rate(t) * float64(size) }),
		})
	}
	for i, length := range burstLengths {
		delay := compare(rounds, slices.Min, func(t []timing) float64 { return t[firstBurst+i].microseconds() })
		s.report.Bursts = append(s.report.Bursts, MPIBurst{Length: length, Delay: delay})
	}
	return nil
}

// String returns the report as a table.
func (r *MPIReport) String() string {
	t := table{format: "%-32s %8s %8s %8s %8s"}
	row := func(name string, c Comparison, unit float64) {
		t.row(name, c.Xnic/unit, c.TCP/unit, c.UCX/unit, factor(c.Gain))
	}
	t.printf("Two hosts on a veth pair, MTU 1500, on CPUs %d and %d.\nEndpoint: %s\n\n", r.CPUs[0], r.CPUs[1], r.Endpoint)
	t.row(fmt.Sprint("MPICH, rounds: ", r.Rounds), "xnic", "tcp", "UCX", "gain")
	for _, s := range r.Sizes {
		size := fmt.Sprintf("%8s  ", FormatSize(s.Size))
		row(size+"half round trip, µs", s.Latency, 1)
		row(size+"allreduce, µs", s.Allreduce, 1)
		if s.Size < 1<<10 {
			row(size+"stream, kmsg/s", s.MessageRate, 1e3)
		} else {
			row(size+"stream, MB/s", s.Bandwidth, 1e6)
		}
	}
	t.printf("A burst of sends, and then a computation\n")
	for _, b := range r.Bursts {
		row("  "+burstName(b.Length), b.Delay, 1)
	}
	t.printf("\n")
	if h := r.HPCC; h != nil {
		t.printf("hpcc on Open MPI, rounds: %d\n", h.Rounds)
		row("  ping-pong latency, µs", h.PingPong, 1)
		row("  random ring latency, µs", h.RandomRing, 1)
		row("  RandomAccess, MUP/s", h.RandomAccess, 1e-3)
	}
	t.absence("hpcc", r.WhyNoHPCC)
	t.printf("Applications on Open MPI, steps a second\n")
	for _, a := range r.Applications {
		if a.WhyNot == "" {
			row("  "+a.Name, a.StepRate, 1)
		}
		t.absence(Contender(a.Name), a.WhyNot)
	}
	t.printf("\nFigures are medians, and contents were checked. Gain is against the better baseline: below 1, xnic is worse.\n")
	t.printf("xnic's packets at both ends: %s.\nThe link carried %d MB for xnic, %d for tcp and %d for UCX.\n",
		r.Traffic, r.LinkBytes[string(Xnic)]/1e6, r.LinkBytes[overTCP]/1e6, r.LinkBytes[overUCX]/1e6)
	return t.String()
}
