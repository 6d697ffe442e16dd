package xnic

import (
	"log/slog"
	"time"

	"github.com/xnic-net/xnic/internal/device/devices"
	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/link"
)

// A Device is a way of moving packets. Any two can talk to each other.
type Device string

// The devices. On other systems than Linux there is only DeviceUDP, and asking for another is an error.
const (
	// DeviceAuto takes the fastest that works. Info says which, and why.
	DeviceAuto Device = "auto"
	// DeviceXDP is AF_XDP. It needs privileges, and an address of an Ethernet interface or a wildcard.
	DeviceXDP Device = "xdp"
	// DeviceNode is the host's node manager, which needs no privileges of its clients.
	DeviceNode Device = "node"
	// DeviceUDP is a kernel UDP socket. Asking for it also turns off shared memory.
	DeviceUDP Device = "udp"
	// DeviceDPDK is a DPDK port, in a program built with the tag dpdk. DeviceAuto never picks it.
	DeviceDPDK Device = "dpdk"
)

// Protection says how packets are checked. Both ends must choose the same.
type Protection string

// The protections. Either way, connecting takes the key.
const (
	// Sealed encrypts and authenticates every packet with AES-256-GCM.
	Sealed Protection = "sealed"
	// Trusted sends packets in the clear, with a CRC32C against damage. Whoever can
	// see the traffic can read and forge it.
	Trusted Protection = "trusted"
)

// Attach says where the kernel runs the program that steers packets to AF_XDP.
type Attach string

// The ways to attach.
const (
	// AttachAuto is native on a NIC and generic on a veth. It declines AF_XDP
	// where that would harm the interface's other traffic, and Info says why.
	// With DeviceXDP it never declines, and takes a mode that works.
	AttachAuto Attach = "auto"
	// AttachNative runs it in the driver, which zero-copy mode needs.
	AttachNative Attach = "native"
	// AttachGeneric runs it in the network stack, for any driver.
	AttachGeneric Attach = "generic"
)

// Config describes an endpoint. The zero value of each field is its default.
type Config struct {
	// Addr is the local address, such as "10.0.0.1:7400". Port 0 picks a port. With no
	// host the endpoint listens on every IPv4 address, and with "[::]" on every IPv6 address
	// too. It then takes AF_XDP on each interface that a peer uses, unless that might reset the
	// link; see Endpoint.Interfaces. Join picks an address instead. With DeviceNode an empty
	// host stands for the manager's address, and with DeviceDPDK for the one that
	// XNIC_DPDK_ADDR has for this host.
	Addr string
	// Interface says where to pick the address if Addr has no host, or a wildcard: it is the
	// name of an interface, or a subnet such as "10.1.0.0/16", or several with commas between,
	// the most wanted first. Open takes the first address of the first that has one,
	// IPv4 before IPv6, and fails if Addr names a host that is elsewhere. For Join
	// alone the default is XNIC_IFACE, or else the interface of the route to the other hosts.
	// DeviceDPDK ignores it.
	Interface string
	// ReusePort lets endpoints of one user that all set it share Addr, in one process or several. Each
	// new peer goes to one of them, and stays there. Each endpoint also has a port of its own, which
	// the peers must be able to reach; see Info.OwnAddr. It needs Linux. Join ignores it.
	ReusePort bool
	// Key is the KeySize bytes that peers share. The default is the keys in the
	// file that XNIC_KEY_FILE names. A job makes a fresh key, and needs this one only to meet without PMI.
	// If Key is set in a job, it must be the same on every rank, and the job's key is derived from both.
	Key []byte
	// ExtraKeys are further keys that the endpoint accepts, and does not dial with. See SetKeys. A job takes none.
	ExtraKeys [][]byte
	// Device defaults to XNIC_DEVICE, or else DeviceAuto.
	Device Device
	// LocalRanks tells Open how many endpoints of one job will share the host. If they
	// outnumber the NIC's queues, DeviceAuto prefers the node manager. Join counts them.
	LocalRanks int
	// InJob tells Open that the endpoint is a rank of a job whose launcher reports the
	// ranks that die, which gives it a job's default PeerTimeout. Under a launcher Join sets it.
	InJob bool
	// NodeSocket is where the node manager listens. The default is XNIC_NODE_SOCKET, or
	// else /run/xnic/node.sock.
	NodeSocket string
	// Protection defaults to XNIC_PROTECTION, or else Sealed.
	Protection Protection
	// DSCP, from 0 to 63, is the differentiated services codepoint of every datagram that the
	// endpoint sends. The default is XNIC_DSCP, which also takes names such as EF and AF41, or
	// else 0. A node manager sends with its own DSCP, so an endpoint that asks for one
	// other than 0 uses only a manager that has the same.
	DSCP int

	// Attach defaults to XNIC_ATTACH, or else AttachAuto. The endpoints on an interface
	// share one program, so the first of them decides.
	Attach Attach
	// Queues is the most queues of the NIC that the endpoint may take. It starts with
	// one, and adds those on which its packets keep arriving. The default is 1.
	Queues int
	// ForceCopy, or XNIC_COPY=1, keeps AF_XDP out of zero-copy mode.
	ForceCopy bool
	// BusyPoll, or XNIC_BUSY_POLL=1, has the waiting goroutine run the driver in place
	// of its interrupts. That is the kernel's preferred busy polling.
	BusyPoll bool
	// Ntuple, or XNIC_NTUPLE=1, has the NIC steer the endpoint's address and port to its
	// queue, by a rule that Close removes. If the NIC cannot, Open fails.
	Ntuple bool

	// DPDKArgs are the arguments of DPDK's EAL that name the port, such as "-a", "0000:3b:00.0".
	// The default is the words of XNIC_DPDK_ARGS.
	DPDKArgs []string
	// Gateway is the router of a DPDK port with the length of the link's prefix, such as
	// "10.0.0.254/24". The default is XNIC_GATEWAY. Without one, every peer is on the link.
	Gateway string

	// PeerTimeout, or XNIC_PEER_TIMEOUT, is how long a peer may leave packets unanswered
	// before it is lost. It also limits a dial, and a Close that makes no progress. The
	// default is 30 s, except that the ranks of a job wait 15 minutes for a silent peer
	// once they are connected, so that one can stand at a breakpoint.
	PeerTimeout time.Duration
	// Spin, or XNIC_SPIN, is how long a waiting goroutine polls an idle device before it sleeps.
	// By default it polls for up to 200 µs, and only while that pays: not when messages are
	// sparse, others need the core, or a CPU quota is nearly used up. A positive value always
	// polls for that long, and a negative one never polls. XNIC_SPIN also takes always and never.
	Spin time.Duration
	// EngineCPUs gives the endpoint a thread of its own on these CPUs. That thread does all
	// the polling, so that transfers go on at full speed while the program computes.
	// Each call pays for crossing cores. It needs Linux, and GOMAXPROCS of 2 or more.
	EngineCPUs []int

	// MaxPeers is the number of connections at which further peers are refused. The
	// default is 65,536.
	MaxPeers int
	// MaxMessageSize is the most that peers may send in a message: a larger send
	// fails there with ErrLimit. The default is no limit.
	MaxMessageSize int
	// MaxUnexpected caps the memory for messages that arrive before their receive, for all
	// live peers together. Past it, payload waits at the sender. The default is
	// XNIC_MAX_UNEXPECTED, or else 64 MiB. The unread messages of departed peers may take four
	// times as much again, and at least 16 MiB.
	MaxUnexpected int

	// EagerLimit, or XNIC_EAGER_LIMIT, is the size of the largest message that is copied and sent
	// without waiting for its receive. It is at most 256 KiB. The default is the profile's, or else 32 KiB.
	EagerLimit int

	// Profile, or XNIC_PROFILE, names a file from xnic model fit. It gives a default eager limit,
	// and picks the algorithm of each collective. In a job only rank 0 reads it, for all.
	Profile string
	// Algorithms, or XNIC_ALGORITHMS, names those that a job's collectives must use, as in
	// "allgather=ring,allreduce=rabenseifner". It must be the same on all ranks.
	Algorithms string
	// CheckCollectives, or XNIC_CHECK_COLLECTIVES=1, on all ranks, has them agree on the
	// operation, sizes and root before each collective. That costs a barrier, and turns
	// a disagreement that might hang into an ErrMismatch on every rank.
	CheckCollectives bool

	// OnPeer is called for each peer's arrival and departure, in order, on a
	// goroutine of its own. It may call the endpoint.
	OnPeer func(PeerEvent)
	// Logger is told which device was chosen and why, and of peers that come and go.
	Logger *slog.Logger
	// CaptureDir is a folder in which the endpoint writes its packets to a new pcap file,
	// which Info names. The default is XNIC_CAPTURE_DIR, or else no capture.
	CaptureDir string

	// These are derived from the fields above.
	dialTimeout time.Duration // limits a dial, a Close without progress, and a job's end
	keys        []link.Key    // from Key or the key file, and ExtraKeys
	tuning      devices.Tuning
	forced      map[plan.Operation]plan.Method // from Algorithms
	profile     *model.Profile                 // from Profile; nil for none

	noSharedMemory bool            // has a test on one host cross the device
	provider       *hooks.Provider // nil unless the libfabric provider opens the endpoint
}
