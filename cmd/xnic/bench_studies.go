package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

const (
	sizesHelp = "message sizes, in bytes or with K or M"
	mpiccHelp = "MPICH's compiler `PROGRAM` (default mpich/bin/mpicc in this command's folder)"
)

var usualSizes = bench.Sizes{8, 64, 1 << 10, 8 << 10, 64 << 10, 1 << 20}

func powersOfTwo(from, to int) (sizes bench.Sizes) {
	for size := from; size <= to; size *= 2 {
		sizes = append(sizes, size)
	}
	return sizes
}

func workloadsFlag(f *pflag.FlagSet, c *bench.Config) {
	f.StringSliceVar(&c.Workloads, "workloads", []string{bench.All}, "names of workloads, or all")
}

// studies holds the subcommands of xnic bench.
var studies = []study{{
	name:  "callers",
	short: "Measure many goroutines that call through one endpoint",
	long: `Callers measures an echo service with a goroutine for each caller and for each request,
in turn with the same service over one multiplexed TLS connection. It has these workloads:

  pinned    1, 16 and 256 callers, with a CPU for each end
  unpinned  the same, with both ends on both CPUs
  socket    an ordinary TCP socket of the server's, while that takes 8,000 calls a second`,
	example: `  sudo xnic bench callers --workloads pinned --rounds 9`,
	run:     bench.Callers,
	config:  bench.Config{Rounds: 5, Duration: 500 * time.Millisecond},
	flags:   workloadsFlag,
}, {
	name:  "cap",
	short: "Measure message rate as the receiver's memory shrinks",
	long: `Cap measures blocking sends beside windows of 64 non-blocking ones, as the receiver's
Config.MaxUnexpected shrinks. The receiver posts no receive ahead. A message that finds
no room is demoted: it goes by rendezvous, whatever its size.`,
	run:    bench.Cap,
	sizes:  sizesHelp,
	config: bench.Config{Rounds: 5, Duration: 75 * time.Millisecond, Sizes: bench.Sizes{8, 8 << 10}},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		c.Caps = bench.Sizes{64 << 20, 1 << 20, 64 << 10, 4 << 10, 1}
		f.Var(&c.Caps, "caps", "values of the receiver's MaxUnexpected")
	},
}, {
	name:  "collectives",
	short: "Measure collectives, as a job or beside MPICH",
	long: `Collectives times calls that follow each other, and checks their results. A size is that
of one rank's block.

As a job, under xnic run, mpiexec or srun, it measures all ranks.

By itself it needs root. It builds two hosts out of network namespaces, gives each a CPU,
and runs xnic in turn with MPICH over TCP. Without mpicc.mpich, MPICH's figures are dashes.`,
	example: `  sudo xnic bench collectives --sizes 8
  xnic run --hosts 'n[01-16]' xnic bench collectives --operations allgather --algorithms all`,
	run:    bench.Collectives,
	sizes:  "block sizes, in bytes or with K or M: multiples of 8",
	config: bench.Config{Rounds: 5, Duration: 75 * time.Millisecond, Sizes: bench.Sizes{8, 1 << 10, 64 << 10, 1 << 20}},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		f.StringSliceVar(&c.Operations, "operations", []string{"barrier", "allreduce", "allgather", "alltoall"},
			"names of collectives, or all")
		f.StringSliceVar(&c.Algorithms, "algorithms", []string{bench.DefaultAlgorithm},
			"names of algorithms, default for xnic's pick, or all")
	},
}, {
	name:  "cores",
	short: "Measure a server's CPU for a call, with 1 to 8 endpoints behind its address",
	long: `Cores measures an rpc echo server that has 1, 2, 4 or 8 endpoints behind one address, each
with a queue of its own. The same 8 clients call it, and are spread evenly over them.
It has these workloads:

  busy   32 callers on each client call as fast as they can
  paced  the clients take turns at 8,000 calls a second, and the server does not spin

The server has one CPU whatever its endpoints, so this shows what sharing an address
costs, and not how a server scales.`,
	run:    bench.Cores,
	config: bench.Config{Rounds: 5, Duration: 300 * time.Millisecond},
	hidden: []string{"device", "attach"},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		workloadsFlag(f, c)
		f.IntSliceVar(&c.Endpoints, "endpoints", []int{1, 2, 4, 8}, "numbers of endpoints; the ratios are to the first")
	},
}, {
	name:  "dpdk",
	short: "Measure the DPDK device",
	long: `Dpdk measures 8 B messages over DPDK's net_af_xdp on a veth pair, in turn with xnic's own
AF_XDP device in the same attach mode. Over net_memif, which needs no kernel, it measures
what the protocol itself can do with one core at each end, sealed and trusted.

It needs a build with DPDK, such as make dpdk gives, but no card and no huge pages.`,
	run:    bench.DPDK,
	sizes:  "message sizes over net_memif, in bytes or with K or M",
	config: bench.Config{Rounds: 5, Duration: 100 * time.Millisecond, Sizes: usualSizes},
	hidden: []string{"device", "attach", "protection"},
}, {
	name:  "features",
	short: "Measure remote memory, atomics and loans beside Send and Recv",
	long: `Features times Put, Get, FetchAdd, CompareAndSwap and loans, as blocking calls and as
streams, in turn with plain messages that move the same bytes. Atomics run at 8 B only,
and loans up to 1 KiB.`,
	run:    bench.Features,
	sizes:  sizesHelp,
	config: bench.Config{Rounds: 5, Duration: 50 * time.Millisecond, Sizes: usualSizes},
}, {
	name:  "incast",
	short: "Measure how senders share a bottleneck",
	long: `Incast has several hosts stream 64 KiB messages to one, through a port with a limited
rate and a shallow queue, and measures goodput, fairness and resends. It also measures
short messages through that port, alone and during a 1 GiB transfer to the same peer.`,
	run:    bench.Incast,
	config: bench.Config{Rounds: 3, Duration: 2 * time.Second, Sizes: bench.Sizes{64 << 10}},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		f.IntVar(&c.Senders, "senders", 8, "how many hosts send")
		f.Uint32Var(&c.RateMbit, "rate", 200, "the port's rate in Mbit/s")
		f.Uint32Var(&c.QueueKiB, "queue", 32, "the port's queue in KiB")
	},
}, {
	name:  "launch",
	short: "Measure how long a job takes to start on many hosts",
	long: `Launch times a job that passes a barrier and exits, with one rank on each host of a lab:
once with the launcher's barrier, and once with Join and a barrier over xnic.

Each is started in turn by xnic run, by xnic run --flat, and by mpiexec.hydra if that
is installed. All use a remote shell that takes a set time for a login, and makes one at a
time on each host. Launch also times a larger job that passes a token round a ring.`,
	run:    bench.Launch,
	config: bench.Config{Rounds: 3},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		f.IntVar(&c.Hosts, "hosts", 64, "how many hosts run ranks")
		f.DurationVar(&c.Login, "login", 100*time.Millisecond, "the time that a login takes")
		f.IntVar(&c.RingRanks, "ring", 256, "how many ranks the ring has")
	},
}, {
	name:  "loss",
	short: "Measure latency and bandwidth when packets are lost",
	long: `Loss measures the full round trip of 8 B messages and a stream of 1 MiB ones, across a
bridge that drops packets at random. The baseline runs the same rule set to one packet in
a million, so that the rule's own cost is in both. It needs nft, from nftables.`,
	run:    bench.Loss,
	config: bench.Config{Rounds: 5, Duration: 600 * time.Millisecond, Sizes: bench.Sizes{1 << 20}},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		f.Float64Var(&c.LossPercent, "percent", 1, "the packets lost in each direction")
	},
}, {
	name:  "mpi",
	short: "Measure one MPI program over xnic, libfabric's tcp and UCX",
	long: `Mpi builds two hosts out of network namespaces, gives each a CPU, and runs one MPICH
program over each transport in turn. Where they are installed, it then does
the same with hpcc, LAMMPS and GROMACS, under Open MPI.

It needs root, an MPICH that has both libfabric and UCX, and the provider from make ofi,
beside this command or in FI_PROVIDER_PATH. make test-ofi puts all of that in build.`,
	example: `  sudo build/xnic bench mpi
  sudo xnic bench mpi --mpicc /opt/mpich/bin/mpicc --sizes 8 --hpcc-rounds 0 --app-rounds 0`,
	run:    bench.MPI,
	sizes:  sizesHelp,
	config: bench.Config{Rounds: 5, Duration: 75 * time.Millisecond, Sizes: bench.Sizes{8, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 1 << 20, 4 << 20}},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		f.StringVar(&c.Compiler, "mpicc", "", mpiccHelp)
		f.IntVar(&c.HPCCRounds, "hpcc-rounds", 1, "how many rounds of hpcc to take the medians of")
		f.IntVar(&c.ApplicationRounds, "app-rounds", 5, "how many rounds of LAMMPS and GROMACS to take the medians of")
	},
}, {
	name:  "node",
	short: "Measure what the node manager costs",
	long: `Node measures ranks on two hosts, behind a node manager on each and with an AF_XDP queue
for every rank: latency, rate, memory and the time to the first message. Two ranks also
run in turn with ucx_perftest under UCX_TLS=tcp, if that is installed.

Each host's ranks share a CPU. Its manager has another if there are four, or else that one.`,
	run:    bench.Node,
	config: bench.Config{Rounds: 3, Duration: 200 * time.Millisecond, Sizes: bench.Sizes{8, 64 << 10, 1 << 20}},
	sizes:  sizesHelp,
	hidden: []string{"device", "attach"},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		f.IntSliceVar(&c.Ranks, "ranks", []int{2, 4, 16, 64}, "numbers of ranks, on both hosts together")
	},
}, {
	name:  "overlap",
	short: "Measure how much of a send a computation hides",
	long: `Overlap times a 64 MiB send, a computation of equal length, and the two together, with
and without a core for the engine (Config.EngineCPUs). The share that is hidden is
(send + compute - together) / send. The peer runs on the engine's core in both cases.`,
	run:    bench.Overlap,
	config: bench.Config{Rounds: 3, Duration: time.Second, Sizes: bench.Sizes{64 << 20}},
}, {
	name:  "paths",
	short: "Measure congestion control on emulated paths, beside TCP",
	long: `Paths streams 64 KiB messages through a switch that delays, queues, reorders, marks and
drops packets, over xnic in turn with kernel TCP under cubic and BBR. It has these workloads:

  beside-cubic    a port shared with one cubic flow, with queues of 1, 5 and 20 ms
  clean           a bottleneck and nothing else
  reordering      3% of packets are 200 µs late
  spraying        each packet takes one of four routes
  longer-route    the round trip goes from 1 to 3 ms
  reverse-cubic   a cubic flow fills the queue of the way back
  jitter          the delay varies, and packets keep their order
  standing-queue  unresponsive traffic fills the queue of the way back
  cross-traffic   unresponsive bursts share the port
  long            50 ms at 1 Gbit/s
  random-loss     1% of packets are lost
  policer         a token bucket with no queue
  incast          32 senders into one shallow port
  marking         32 senders into a port that marks with ECN
  join            four flows join and leave, for xnic bench draw

The runs of beside-cubic and long last twice the duration, and those of join four times.`,
	example: `  sudo xnic bench paths --workloads reordering,long --contenders xnic,cubic --rounds 1
  sudo xnic bench paths --workloads join --save paths.json && xnic bench draw paths.json .`,
	run:    bench.Paths,
	config: bench.Config{Rounds: 3, Duration: 4 * time.Second, Sizes: bench.Sizes{64 << 10}},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		workloadsFlag(f, c)
		f.StringSliceVar(&c.Contenders, "contenders", bench.PathContenderFlags(), "what to measure")
	},
}, {
	name:  "protocol",
	short: "Measure the protocol alone, with no device",
	long: `Protocol streams messages between two protocol stacks that take turns on one CPU, and
times each side by itself. Frames pass through memory with no copy, no system call and no
GSO, as on a card with zero-copy. It runs sealed and trusted, at two MTUs, and needs no
privileges.`,
	example: `  xnic bench protocol --sizes 1M --protection sealed`,
	run:     bench.Protocol,
	sizes:   sizesHelp,
	config:  bench.Config{Rounds: 5, Duration: 50 * time.Millisecond, Sizes: bench.Sizes{1 << 10, 4 << 10, 64 << 10, 1 << 20}},
	hidden:  []string{"device", "attach"},
}, {
	name:  "scale",
	short: "Measure latency with many peers, many receives and a busy garbage collector",
	long: `Scale measures the round trip of 8 B messages: alone, with idle peers connected to both
ends, and with receives posted on other tags at both. It also measures the memory of an idle
peer, and the tail of the round trip while the client keeps its garbage collector busy.`,
	run:    bench.Scale,
	config: bench.Config{Rounds: 7, Duration: 500 * time.Millisecond},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		f.IntVar(&c.Peers, "peers", 1000, "how many idle peers")
		f.IntVar(&c.Receives, "receives", 100_000, "how many posted receives")
		f.IntVar(&c.HeapMiB, "heap", 32, "the MiB of small objects that the collector has to mark")
	},
}, {
	name:  "sharing",
	short: "Measure xnic on shared cores and with sparse traffic",
	long: `Sharing runs these workloads over xnic, in turn with blocking TCP:

  sparse     100 calls a second: their latency, and the server's CPU
  waiting    900 clients that only wait in Recv: the server's CPU, with no baseline
  busy       a stream of 64 KiB messages beside two processes that compute
  burst      the delay of the last of some short sends, when the sender then computes
  allreduce  8 B among 16 ranks on two CPUs`,
	example: `  sudo xnic bench sharing --workloads sparse,allreduce`,
	run:     bench.Sharing,
	config:  bench.Config{Rounds: 3, Duration: time.Second},
	flags:   workloadsFlag,
}, {
	name:  "shm",
	short: "Measure shared memory beside UCX",
	long: `Shm measures two processes on this host, in turn with ucx_perftest under UCX_TLS=posix.
It needs no privileges. Without ucx_perftest, from ucx-utils, UCX's rows are dashes.`,
	run:    bench.SharedMemory,
	sizes:  sizesHelp,
	config: bench.Config{Rounds: 7, Duration: 200 * time.Millisecond, Sizes: bench.Sizes{8, 1 << 20}},
}, {
	name:  "sizes",
	short: "Measure xnic beside all its baselines, at each size",
	long: `Sizes builds two hosts on a veth pair, gives each a CPU, and measures latency and bandwidth
at each size. These take turns: xnic sealed and trusted, raw AF_XDP in both attach modes,
kernel TCP, Go's crypto/tls, the first ucx_perftest in PATH, and MPICH over libfabric's tcp
provider and over UCX. It says which of them are not installed, and which of xnic's goals
are met.`,
	example: `  sudo xnic bench sizes
  sudo xnic bench sizes --contenders sealed,raw,ucx --sizes 8,1M --rounds 9`,
	run:    bench.Compare,
	sizes:  sizesHelp,
	config: bench.Config{Rounds: 5, Duration: 50 * time.Millisecond, Sizes: powersOfTwo(8, 4<<20)},
	hidden: []string{"protection"},
	flags: func(f *pflag.FlagSet, c *bench.Config) {
		f.StringSliceVar(&c.Contenders, "contenders", bench.ContenderFlags(), "what to measure")
		f.StringVar(&c.Compiler, "mpicc", "", mpiccHelp)
	},
}}
