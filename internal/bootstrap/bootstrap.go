package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/internal/model"
)

// The keys of the steps in the launcher's store. The digit is the version of what they exchange.
const (
	stepHellos = "xnic1-card"
	stepKeys   = "xnic1-key"
	stepAddrs  = "xnic1-station"
)

// A Request is what a rank has been told about its address and key. All may be zero.
type Request struct {
	Addr      netip.Addr
	Interface string // the text of a route.Selection
	Key       []byte
	// Exclusive says that no other rank can have Addr, even with another port.
	Exclusive bool
	// Profile counts only at rank 0.
	Profile *model.Profile
	// Err is a reason why this rank cannot join at all.
	Err error
}

// A hello is a rank's first report.
type hello struct {
	host
	PublicKey []byte `json:"k"`
	Exclusive bool   `json:"x,omitempty"`
}

// A plan is rank 0's decision on the hellos.
type plan struct {
	// RootAddr is the address of rank 0, to which the others look up their routes. It
	// is on loopback if all share a host.
	RootAddr netip.Addr `json:"a"`
	// Network is the part of the ranks' lists of interfaces that all are to use.
	Network network `json:"n,omitzero"`
	// KeyCheck lets a rank find out that its Request.Key differs from rank 0's.
	KeyCheck []byte `json:"c"`
	// Hosts numbers the host of each rank.
	Hosts   []int          `json:"h"`
	Profile *model.Profile `json:"p,omitempty"`
}

// A listener is a rank's second report.
type listener struct {
	Addr netip.AddrPort `json:"a"`
}

// An Assignment is what a rank needs to start listening.
type Assignment struct {
	Addr netip.Addr
	// LocalRanks is the number of ranks on its host, itself included.
	LocalRanks int
	Key        []byte
	// Profile is that of rank 0, or nil.
	Profile *model.Profile
}

// Ranks lists the ranks of a job.
type Ranks struct {
	Addrs []netip.AddrPort `json:"a"`
	// Hosts numbers the host of each rank, in the order of their first ranks.
	Hosts []int `json:"-"`
	// Key is fresh for each job.
	Key []byte `json:"-"`
}

// Join takes this rank through the bootstrap. It calls open at most once, which returns the
// assigned address with its port. No rank learns an address before every rank's open has returned.
func Join(ctx context.Context, s Store, request Request, open func(Assignment) (netip.AddrPort, error)) (Ranks, error) {
	self, hostErr := describeHost(request)
	mine := hello{host: self, Exclusive: request.Exclusive}
	private, keyErr := kem.GenerateKey()
	if keyErr == nil {
		mine.PublicKey = private.PublicKey().Bytes()
	}
	p, err := exchange(ctx, s, stepHellos, mine, errors.Join(request.Err, hostErr, keyErr), func(hellos []hello) (plan, error) {
		p, err := makePlan(ctx, s, hellos, request.Key)
		p.Profile = request.Profile
		return p, err
	})
	if err != nil {
		return Ranks{}, err
	}
	if p.Profile != nil && p.Profile.Check() != nil {
		return Ranks{}, errors.New("the launcher has garbled the profile")
	}
	sealed, err := s.GetBytes(ctx, key(stepKeys, s.Rank()))
	if err != nil {
		return Ranks{}, err
	}

	// A failure from here on is reported in the second exchange, so that the other ranks learn of it.
	var own listener
	var addr netip.Addr
	jobKey, ownErr := unseal(private, sealed, request.Key, p.KeyCheck)
	if ownErr == nil {
		self.keep(p.Network)
		addr, ownErr = self.addressFor(p.RootAddr)
	}
	if ownErr == nil {
		own.Addr, ownErr = open(Assignment{Addr: addr, LocalRanks: p.localRanks(s.Rank()), Key: jobKey, Profile: p.Profile})
	}
	ranks, err := exchange(ctx, s, stepAddrs, own, ownErr, listRanks)
	if err == nil && (len(ranks.Addrs) != s.Size() || len(p.Hosts) != s.Size() || ranks.Addrs[s.Rank()] != own.Addr) {
		err = errors.New("the launcher has garbled the addresses of the ranks")
	}
	ranks.Hosts = p.Hosts
	ranks.Key = jobKey
	return ranks, err
}

// localRanks returns the number of ranks on the host of one, itself included.
func (p *plan) localRanks(rank int) (n int) {
	for _, host := range p.Hosts {
		if rank < len(p.Hosts) && host == p.Hosts[rank] {
			n++
		}
	}
	return n
}

func makePlan(ctx context.Context, s Store, hellos []hello, userKey []byte) (p plan, err error) {
	if err := checkExclusive(hellos); err != nil {
		return p, err
	}
	var hosts []host
	numbers := map[string]int{}
	secret := newSecret()
	for rank, c := range hellos {
		if _, known := numbers[c.ID]; !known {
			numbers[c.ID] = len(hosts)
			hosts = append(hosts, c.host)
		}
		p.Hosts = append(p.Hosts, numbers[c.ID])
		sealed, err := seal(secret, c.PublicKey)
		if err == nil {
			err = s.PutBytes(ctx, key(stepKeys, rank), sealed)
		}
		if err != nil {
			return p, fmt.Errorf("send the job's key to rank %d: %w", rank, err)
		}
	}
	_, p.KeyCheck, err = derive(secret, userKey)
	if err != nil {
		return p, err
	}
	p.Network = chooseNetwork(hosts)
	for i := range hosts {
		hosts[i].keep(p.Network)
	}
	p.RootAddr, err = chooseRootAddr(ctx, hosts)
	return p, err
}

// checkExclusive comes before any rank opens its port, and announces the address on it.
func checkExclusive(hellos []hello) error {
	owners := map[netip.Addr]int{}
	for rank, c := range hellos {
		if !c.Pinned || len(c.Addrs) == 0 {
			continue
		}
		addr := c.Addrs[0].Addr()
		if other, taken := owners[addr]; taken && (c.Exclusive || hellos[other].Exclusive) {
			return fmt.Errorf("ranks %d and %d both have the address %v, and a DPDK port serves one process; "+
				"list an address for each host in XNIC_DPDK_ADDR and run one rank on each, "+
				"or let xnic node own the port and set XNIC_DEVICE=node", other, rank, addr)
		}
		owners[addr] = rank
	}
	return nil
}

func listRanks(listeners []listener) (r Ranks, err error) {
	ranks := map[netip.AddrPort]int{}
	for rank, s := range listeners {
		if other, taken := ranks[s.Addr]; taken {
			return r, fmt.Errorf("ranks %d and %d both have the address %v; set XNIC_IFACE to a network that joins their hosts",
				other, rank, s.Addr)
		}
		if first := listeners[0].Addr; s.Addr.Addr().Is4() != first.Addr().Is4() {
			return r, fmt.Errorf("rank 0 has the address %v and rank %d has %v; set XNIC_IFACE to a subnet that all hosts are on",
				first, rank, s.Addr)
		}
		ranks[s.Addr] = rank
		r.Addrs = append(r.Addrs, s.Addr)
	}
	return r, nil
}
