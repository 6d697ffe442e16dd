package bench

// A Contender is something that is measured.
type Contender string

// The contenders, in the order of the table.
const (
	Xnic   Contender = "xnic"
	RawXDP Contender = "raw AF_XDP"
	TCP    Contender = "kernel TCP"

	UCXPosix Contender = "UCX posix"
	UCXTCP   Contender = "UCX TCP"

	// These take part only in a comparison.
	Sealed    Contender = "xnic sealed"
	Trusted   Contender = "xnic trusted"
	Libfabric Contender = "libfabric + MPICH" // its tcp provider
	MPICH     Contender = "UCX + MPICH"

	// The ranks of the node study are behind a manager, or have a queue each.
	Managed     Contender = "managed"
	Direct      Contender = "direct"
	nodeManager Contender = "manager" // the part of Managed that is no rank
)

// A Setting is where a benchmark ran.
type Setting string

// The settings.
const (
	InLab        Setting = "lab"      // two namespaces on a veth pair
	OnLoopback   Setting = "loopback" // for want of privileges; xnic shares memory unless told otherwise
	InMemory     Setting = "shm"
	BetweenHosts Setting = "hosts"
	BetweenRanks Setting = "job"
)

// A Report is the outcome of a benchmark.
type Report struct {
	Setting Setting `json:"setting"`
	Server  string  `json:"server,omitempty"` // between hosts or ranks
	CPUs    []int   `json:"cpus,omitempty"`   // of the client and the server, where pinned
	Rounds  int     `json:"rounds"`
	// Endpoint is how the client's endpoint describes itself.
	Endpoint string `json:"endpoint"`
	// Traffic shows which way carried xnic's data.
	Traffic Ends  `json:"traffic"`
	Rows    []Row `json:"rows"`
	// WhyNoUCX is empty unless UCX was to run and could not.
	WhyNoUCX string `json:"why_no_ucx,omitempty"`
}

// Ends holds the counters of both ends.
type Ends struct {
	Client Traffic `json:"client"`
	Server Traffic `json:"server"`
}

// A Row holds the medians over the rounds, for one contender and size.
type Row struct {
	Size      int       `json:"size"`
	Contender Contender `json:"contender"`
	Figures
	Ratios Ratios `json:"xnic_ratios,omitzero"` // for a baseline
}

// Figures are the measurements at one size. The percentiles are of half a round trip,
// in microseconds, and are 0 where a round had too few samples to tell.
type Figures struct {
	P50         float64 `json:"p50_us"`
	P99         float64 `json:"p99_us,omitzero"`
	P999        float64 `json:"p999_us,omitzero"`
	MessageRate float64 `json:"messages_per_second"`
	Bandwidth   float64 `json:"bytes_per_second"`
}

// Ratios are xnic's figures divided by a baseline's, or 0 where either is missing.
type Ratios struct {
	P50        float64 `json:"p50"`
	P99        float64 `json:"p99,omitzero"`
	Throughput float64 `json:"throughput"`
}

// sweeps holds each contender's figures, by round and then by size.
type sweeps map[Contender][][]Figures

func (s sweeps) rows(sizes Sizes) []Row {
	var rows []Row
	for i, size := range sizes {
		ours := medians(s[Xnic], i)
		rows = append(rows, Row{Size: size, Contender: Xnic, Figures: ours})
		for _, baseline := range []Contender{RawXDP, TCP, UCXPosix, UCXTCP} {
			if len(s[baseline]) > 0 {
				f := medians(s[baseline], i)
				ratios := Ratios{ratio(ours.P50, f.P50), ratio(ours.P99, f.P99), ratio(ours.MessageRate, f.MessageRate)}
				rows = append(rows, Row{size, baseline, f, ratios})
			}
		}
	}
	return rows
}

func medians(rounds [][]Figures, size int) Figures {
	of := func(figure func(Figures) float64) float64 {
		values := make([]float64, len(rounds))
		for i, round := range rounds {
			values[i] = figure(round[size])
		}
		return median(values)
	}
	return Figures{
		P50:         of(func(f Figures) float64 { return f.P50 }),
		P99:         of(func(f Figures) float64 { return f.P99 }),
		P999:        of(func(f Figures) float64 { return f.P999 }),
		MessageRate: of(func(f Figures) float64 { return f.MessageRate }),
		Bandwidth:   of(func(f Figures) float64 { return f.Bandwidth }),
	}
}
