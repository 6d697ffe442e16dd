package bench

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"
)

// A Contender is the name of something that is measured.
type Contender string

// The contenders that reports name.
const (
	Xnic      Contender = "xnic"
	Sealed    Contender = "xnic sealed"
	Trusted   Contender = "xnic trusted"
	RawXDP    Contender = "raw AF_XDP"
	TCP       Contender = "kernel TCP"
	GoTLS     Contender = "Go's TLS"
	UCXPosix  Contender = "UCX posix"
	UCXTCP    Contender = "UCX TCP"
	Libfabric Contender = "libfabric + MPICH" // with its tcp provider
	MPICH     Contender = "UCX + MPICH"

	BlockingTCP Contender = "blocking TCP" // through Go's net package
	TLS         Contender = "TLS"          // with all calls multiplexed on one connection

	Cubic Contender = "TCP cubic"
	BBR   Contender = "TCP BBR"

	Messages       Contender = "Send and Recv"
	Loans          Contender = "loans"
	Put            Contender = "Put"
	Get            Contender = "Get"
	FetchAdd       Contender = "FetchAdd"
	CompareAndSwap Contender = "CompareAndSwap"

	Managed Contender = "managed" // ranks behind a node manager
	Direct  Contender = "direct"  // ranks with an AF_XDP queue each

	OwnXDP       Contender = "xdp"
	DriverXDP    Contender = "net_af_xdp"
	MemifSealed  Contender = "sealed"
	MemifTrusted Contender = "trusted"
)

// A contender is a row of a study. Its exported fields go to the workers. With only a name, it
// sweeps the study's sizes over xnic between the harness's client and server.
type contender struct {
	Name     Contender
	Program  string // a key of programs
	Workload string // a key of workloads

	MaxUnexpected int    // of the server
	EngineCPUs    []int  // of the client
	DPDKPort      string // the arguments of --vdev
	Load          load

	flag    string       // its name in --contenders
	config  Config       // a device, protection, attach mode or sizes that replace the study's
	client  *placement   // replaces the harness's
	servers []placement  // replace the harness's
	prepare func() error // sets the lab up before each run
}

// A load holds the parameters of a workload.
type load struct {
	IdleHost netip.Addr
	Peers    int // idle ones, on IdleHost
	Receives int
	GOGC     int // if not zero, the client makes garbage and holds Config.HeapMiB

	Callers    int           // goroutines
	Mixed      bool          // the sizes of calls vary, as mixedSize says
	WriteSize  int           // of a stream
	Interval   time.Duration // between the calls of one caller, if they are paced
	EchoSocket bool          // the server also echoes on an ordinary socket

	Procs     int  // GOMAXPROCS of the sender of a burst
	StartSend bool // a burst over xnic uses StartSend, not Send

	Endpoints int  // behind the server's address
	NoSpin    bool // they sleep as soon as they have nothing to do

	Depth int // the operations that an end of a flow keeps in progress
}

func (c contender) String() string {
	if c.config.Attach != "" {
		return fmt.Sprintf("%s, %s", c.Name, c.config.Attach)
	}
	return string(c.Name)
}

// newTask returns what the contender's workers have in common in this round.
func (h *Harness) newTask(c contender) task {
	t := task{Config: h.Config, contender: c, Round: h.round, Key: h.key, CPUs: h.conditions.CPUs}
	t.Device = cmp.Or(c.config.Device, h.Device)
	t.Protection = cmp.Or(c.config.Protection, h.Protection)
	t.Attach = cmp.Or(c.config.Attach, h.Attach)
	if c.config.Sizes != nil {
		t.Sizes = c.config.Sizes
	}
	return t
}

// runWorkers runs a contender once. Its processes are new, so that no XDP program or thread of
// one contender remains to slow the next. R is the type that its workload returns.
func runWorkers[R any](h *Harness, c contender) (r result[R], err error) {
	if c.prepare != nil {
		if err := c.prepare(); err != nil {
			return r, err
		}
	}
	client := *cmp.Or(c.client, &h.client)
	if c.servers == nil {
		c.servers = []placement{h.server}
	}
	g := h.newGroup()
	defer g.close()
	serverTask := h.newTask(c)
	serverTask.Serve = true
	clientTask := h.newTask(c)
	if h.lab != nil {
		serverTask.PeerMAC = client.host.MAC
		clientTask.PeerMAC = c.servers[0].host.MAC
	}
	servers := collect(c.servers, func(at placement) *process { return g.startWorker(at, serverTask) })
	clientTask.Remotes = make([]netip.AddrPort, len(servers))
	for i, server := range servers {
		g.receive(server, &clientTask.Remotes[i])
	}
	g.receive(g.startWorker(client, clientTask), &r)

	h.attach = cmp.Or(h.attach, r.Attach)
	h.noteEndpoint(r.Endpoint, r.Traffic)
	return r, g.wait()
}

// noteEndpoint adds what a client has reported to the study's conditions.
func (h *Harness) noteEndpoint(description string, traffic Ends) {
	h.conditions.Endpoint = cmp.Or(h.conditions.Endpoint, description)
	h.conditions.Traffic.Client.add(traffic.Client)
	h.conditions.Traffic.Server.add(traffic.Server)
}

// alternateWorkers is alternate for contenders that all run in workers.
func alternateWorkers[R any](h *Harness, contenders ...contender) ([][]R, error) {
	return alternate(h, contenders, func(c contender) (R, error) {
		r, err := runWorkers[R](h, c)
		return r.Value, err
	})
}
