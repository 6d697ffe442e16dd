package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/internal/model"
)

// The steps. The digit is the version of what they exchange.
const (
	stepCards    = "xnic1-card"
	stepKeys     = "xnic1-key"
	stepStations = "xnic1-station"
)

// A Wish is what a rank has been told about its address and key. All may be zero.
type Wish struct {
	Addr      netip.Addr
	Interface string // a name or a subnet
	Key       []byte
	// Exclusive says that no other rank can have Addr, even with another port.
	Exclusive bool
	// Profile counts only at rank 0.
	Profile *model.Profile
	// Trouble is a reason why this rank cannot join at all.
	Trouble error
}

// A card is a rank's first report.
type card struct {
	host
	PublicKey []byte `json:"k"`
	Exclusive bool   `json:"x,omitempty"`
}

// A plan is the verdict on the cards.
type plan struct {
	// Anchor is the address of rank 0, to which the others look up their routes. It
	// is on loopback if all share a host.
	Anchor netip.Addr `json:"a"`
	// KeyCheck tells ranks with another Wish.Key than rank 0's.
	KeyCheck []byte `json:"c"`
	// Hosts numbers the host of each rank.
	Hosts   []int          `json:"h"`
	Profile *model.Profile `json:"p,omitempty"`
}

// A station is a rank's second report.
type station struct {
	Addr netip.AddrPort `json:"a"`
}

// A Seat is what a rank needs to start listening.
type Seat struct {
	Addr netip.Addr
	// Ranks is the number on its host, itself included.
	Ranks int
	Key   []byte
	// Profile is that of rank 0, or nil.
	Profile *model.Profile
}

// A Roster lists the ranks of a job.
type Roster struct {
	Addrs []netip.AddrPort `json:"a"`
	// Hosts numbers the host of each rank, in the order of their first ranks.
	Hosts []int `json:"-"`
	// Key is fresh for each job.
	Key []byte `json:"-"`
}

// Join takes this rank through the muster. It calls open at most once, which returns
// the seat's address with its port. No rank learns an address before every open has returned.
func Join(ctx context.Context, s Store, wish Wish, open func(Seat) (netip.AddrPort, error)) (Roster, error) {
	self, err := describeHost(wish)
	box, boxErr := newLetterbox()
	p, err := confer(ctx, s, stepCards, card{self, box.public, wish.Exclusive}, errors.Join(wish.Trouble, err, boxErr), func(cards []card) (plan, error) {
		p, err := makePlan(ctx, s, cards, wish.Key)
		p.Profile = wish.Profile
		return p, err
	})
	if err == nil && p.Profile != nil && p.Profile.Check() != nil {
		err = errors.New("the launcher has garbled the profile")
	}
	if err != nil {
		return Roster{}, err
	}
	sealed, err := s.GetBytes(ctx, key(stepKeys, s.Rank()))
	if err != nil {
		return Roster{}, err
	}
	var mine station
	var addr netip.Addr
	jobKey, trouble := box.open(sealed, wish.Key, p.KeyCheck)
	if trouble == nil {
		addr, trouble = self.addressFor(p.Anchor)
	}
	if trouble == nil {
		mine.Addr, trouble = open(Seat{addr, p.ranksBeside(s.Rank()), jobKey, p.Profile})
	}
	roster, err := confer(ctx, s, stepStations, mine, trouble, makeRoster)
	if err == nil && (len(roster.Addrs) != s.Size() || len(p.Hosts) != s.Size() || roster.Addrs[s.Rank()] != mine.Addr) {
		err = errors.New("the launcher has garbled the addresses of the ranks")
	}
	roster.Hosts, roster.Key = p.Hosts, jobKey
	return roster, err
}

// ranksBeside returns the number of ranks on the host of one, itself included.
func (p *plan) ranksBeside(rank int) (n int) {
	for _, host := range p.Hosts {
		if rank < len(p.Hosts) && host == p.Hosts[rank] {
			n++
		}
	}
	return n
}

func makePlan(ctx context.Context, s Store, cards []card, userKey []byte) (p plan, err error) {
	if err := checkExclusive(cards); err != nil {
		return p, err
	}
	var hosts []host
	numbers := map[string]int{}
	secret := newSecret()
	for rank, c := range cards {
		if _, known := numbers[c.ID]; !known {
			numbers[c.ID], hosts = len(hosts), append(hosts, c.host)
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
	if _, p.KeyCheck, err = derive(secret, userKey); err != nil {
		return p, err
	}
	p.Anchor, err = chooseAnchor(ctx, hosts)
	return p, err
}

// checkExclusive comes before any rank opens its port, and announces the address on it.
func checkExclusive(cards []card) error {
	owners := map[netip.Addr]int{}
	for rank, c := range cards {
		if !c.Pinned || len(c.Addrs) == 0 {
			continue
		}
		addr := c.Addrs[0].Addr()
		if other, taken := owners[addr]; taken && (c.Exclusive || cards[other].Exclusive) {
			return fmt.Errorf("ranks %d and %d both have the address %v, and a DPDK port serves one process; list an address for each host in XNIC_DPDK_ADDR "+
				"and run one rank on each, or let xnic node own the port and set XNIC_DEVICE=node", other, rank, addr)
		}
		owners[addr] = rank
	}
	return nil
}

func makeRoster(stations []station) (r Roster, err error) {
	ranks := map[netip.AddrPort]int{}
	for rank, s := range stations {
		if other, taken := ranks[s.Addr]; taken {
			return r, fmt.Errorf("ranks %d and %d both have the address %v; set XNIC_IFACE to a network that joins their hosts", other, rank, s.Addr)
		}
		if first := stations[0].Addr; s.Addr.Addr().Is4() != first.Addr().Is4() {
			return r, fmt.Errorf("rank 0 has the address %v and rank %d has %v; set XNIC_IFACE to a subnet that all hosts are on", first, rank, s.Addr)
		}
		ranks[s.Addr], r.Addrs = rank, append(r.Addrs, s.Addr)
	}
	return r, nil
}
