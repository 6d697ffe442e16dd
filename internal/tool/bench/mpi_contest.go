package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic"
)

// MPIConfig describes a comparison of the transports under one MPI program.
type MPIConfig struct {
	Config
	Self       string // the xnic command
	Compiler   string // the mpicc of an MPICH that has both libfabric and UCX
	HPCCRounds int
}

// An mpiTransport is a way to carry MPI's messages, as the variables that select it.
type mpiTransport struct {
	name string
	env  []string
}

// An mpiContest runs the transports in turn on one cluster. xnic is the first.
type mpiContest struct {
	MPIConfig
	cluster    *cluster
	program    *mpiProgram
	transports []mpiTransport
	report     MPIReport
}

// MPI times one MPI program over xnic and over its baselines, on two lab hosts.
func MPI(ctx context.Context, cfg MPIConfig) (_ *MPIReport, err error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	c := mpiContest{MPIConfig: cfg}
	if c.cluster, err = newCluster(cfg.Self); err != nil {
		return nil, err
	}
	defer c.cluster.Close()
	if c.cluster.cpus[0] == c.cluster.cpus[1] {
		return nil, errors.New("this benchmark needs two CPUs, since the baselines never yield one")
	}
	if c.program, err = buildMPI(ctx, cfg.Compiler, "pairs"); errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s is missing: name with --mpicc an MPICH that has libfabric and UCX, such as conda-forge's", cfg.Compiler)
	} else if err != nil {
		return nil, err
	}
	defer c.program.remove()
	c.report = MPIReport{CPUs: c.cluster.cpus, Rounds: cfg.Rounds, LinkBytes: map[string]uint64{}}
	if err := c.chooseTransports(); err != nil {
		return nil, err
	}
	if err := c.timePairs(ctx); err != nil {
		return nil, err
	}
	return &c.report, c.timeHPCC(ctx)
}

func (c *mpiContest) chooseTransports() error {
	key := filepath.Join(c.program.dir, "key")
	ours := []string{
		"FI_PROVIDER=xnic", "FI_XNIC_REPORT=1", "XNIC_KEY_FILE=" + key,
		"FI_PROVIDER_PATH=" + strings.Join(append(filepath.SplitList(os.Getenv("FI_PROVIDER_PATH")), filepath.Dir(c.Self)), ":"),
	}
	for name, value := range map[string]string{"DEVICE": string(c.Device), "PROTECTION": string(c.Protection), "ATTACH": string(c.Attach)} {
		if value != "" {
			ours = append(ours, "XNIC_"+name+"="+value)
		}
	}
	const ofi = "MPIR_CVAR_CH4_NETMOD=ofi"
	iface := c.cluster.Hosts[0].Interface
	c.transports = []mpiTransport{
		{string(Xnic), append(ours, ofi, "XNIC_IFACE="+iface)},
		{overTCP, []string{ofi, "FI_PROVIDER=tcp", "FI_TCP_IFACE=" + iface}},
		{overUCX, append(mpichOverTCP(iface), "MPIR_CVAR_CH4_NETMOD=ucx", "UCX_TCP_TX_SEG_SIZE=64k", "UCX_TCP_RX_SEG_SIZE=256k")},
	}
	return os.WriteFile(key, []byte(xnic.FormatKey(xnic.NewKey())), 0o600)
}

const overTCP, overUCX = "tcp", "UCX"

// alternate returns what each heat has measured, by transport and then by round.
func alternate[T any](c *mpiContest, what string, rounds int, heat func(mpiTransport) (T, error)) ([][]T, error) {
	results := make([][]T, len(c.transports))
	for round := range rounds {
		for _, i := range rotation(round, len(results)) {
			fmt.Fprintf(c.Progress, "%s, round %d of %d: %s\n", what, round+1, rounds, c.transports[i].name)
			result, err := heat(c.transports[i])
			if err != nil {
				return nil, fmt.Errorf("%s over %s: %w", what, c.transports[i].name, err)
			}
			results[i] = append(results[i], result)
		}
	}
	return results, nil
}

// mpiWindow is OSU's 64 messages, but at most 4 MiB as in the other benchmarks.
func mpiWindow(size int) int { return min(max(4<<20/max(size, 1), 1), 64) }

// A pairTiming is what pairs.c prints for one size.
type pairTiming struct{ trips, windows timing }

func (c *mpiContest) timePairs(ctx context.Context) error {
	results, err := alternate(c, "MPICH", c.Rounds, func(t mpiTransport) ([]pairTiming, error) { return c.runPairs(ctx, t) })
	if err != nil {
		return err
	}
	for i, size := range c.Sizes {
		perSecond := func(r []pairTiming) float64 { return 1e6 * float64(mpiWindow(size)) / r[i].windows.microseconds() }
		c.report.Sizes = append(c.report.Sizes, MPISize{
			Size:        size,
			Latency:     compare(results, slices.Min, func(r []pairTiming) float64 { return r[i].trips.microseconds() / 2 }),
			MessageRate: compare(results, slices.Max, perSecond),
			Bandwidth:   compare(results, slices.Max, func(r []pairTiming) float64 { return perSecond(r) * float64(size) }),
		})
	}
	return nil
}

func (c *mpiContest) runPairs(ctx context.Context, t mpiTransport) (timings []pairTiming, err error) {
	rank := c.cluster.pinned(c.program.path, fmt.Sprint(c.Duration.Seconds()))
	for _, size := range c.Sizes {
		rank = append(rank, strconv.Itoa(size), strconv.Itoa(mpiWindow(size)))
	}
	printed, carried, err := c.job(ctx, t, nil, slices.Concat(c.cluster.launcher(), rank))
	if err != nil {
		return nil, err
	}
	lines, due := json.NewDecoder(strings.NewReader(printed)), 0
	for _, size := range c.Sizes {
		var p pairTiming
		if err := errors.Join(lines.Decode(&p.trips), lines.Decode(&p.windows)); err != nil {
			return nil, fmt.Errorf("the job printed %q: %w", printed, err)
		}
		due += size * (2*p.trips.Count*len(p.trips.Seconds) + mpiWindow(size)*p.windows.Count*len(p.windows.Seconds))
		timings = append(timings, p)
	}
	if carried < uint64(due) {
		return nil, fmt.Errorf("the link carried %d bytes, too few for the %d of the messages", carried, due)
	}
	return timings, nil
}
