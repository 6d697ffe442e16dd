package xnic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/proto/coll"
	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/msg"
)

// A Group is a set of ranks that make collectives together: a whole job, or a part
// that Split has made.
//
// Every rank makes the same collectives in the same order, with the same sizes and
// root. Several may be under way at once. None matches a receive of the program's.
//
// A blocking collective is canceled if its context ends. Each has a Start form that never blocks,
// and whose Request owns the buffers until it has finished.
//
// If a collective fails or is canceled on one rank, it fails on every rank that needs that one, and
// so does each later collective of the group. Two errors concern only the calling rank, and the call
// then does not count: ErrInvalid for a bad argument, and the error of a context that has already ended.
type Group struct {
	endpoint *Endpoint
	members  coll.Group
	hosts    []int
	chooser  chooser
	// Memory for the offsets of a call, under the endpoint's lock.
	inStarts, outStarts []int
}

// A chooser picks the method of each call, alike on all ranks.
type chooser struct {
	forced  map[plan.Operation]plan.Method
	agree   bool
	profile *model.Profile // the same on all ranks; nil for none
	picker  *model.Picker  // for the profile and this group
}

func (c *chooser) method(o plan.Operation, shape *plan.Shape, size int) plan.Method {
	if len(c.forced) > 0 {
		if m, forced := c.forced[o]; forced {
			return m
		}
	}
	if c.picker != nil {
		return c.picker.Pick(o, size)
	}
	return plan.Default(o, shape, size)
}

// parseAlgorithms reads a list such as "allgather=ring,allreduce=rabenseifner".
func parseAlgorithms(list string) (map[plan.Operation]plan.Method, error) {
	forced := map[plan.Operation]plan.Method{}
	for item := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		operation, method, _ := strings.Cut(item, "=")
		o, err := plan.ParseOperation(strings.TrimSpace(operation))
		if err == nil {
			forced[o], err = o.ParseMethod(strings.TrimSpace(method))
		}
		if err != nil {
			return nil, fmt.Errorf("%w: Algorithms (or %s) is a list such as allgather=ring,alltoall=bruck: %w",
				ErrInvalid, algorithmsVariable, err)
		}
	}
	return forced, nil
}

func newGroup(e *Endpoint, id uint64, peers, hosts []int, rank int, c chooser) *Group {
	shape := plan.NewShape(hosts)
	if c.profile != nil {
		c.picker = model.NewPicker(c.profile, shape)
	}
	return &Group{
		endpoint: e, hosts: hosts, chooser: c,
		members: coll.Group{ID: id, Space: msg.CollectiveSpace, Peers: peers, Rank: rank, Shape: shape},
	}
}

// Rank returns the number of this process in the group, from 0 to Size-1.
func (g *Group) Rank() int { return g.members.Rank }

// Size returns the number of ranks.
func (g *Group) Size() int { return len(g.hosts) }

// Peer returns the number by which the job's sends and receives know a rank of the
// group, or -1 if there is no such rank.
func (g *Group) Peer(rank int) int { return at(g.members.Peers, rank) }

// Host returns the number of a rank's host, or -1 if there is no such rank. Hosts
// count from 0, in the order of their first ranks in the job.
func (g *Group) Host(rank int) int { return at(g.hosts, rank) }

func at(numbers []int, i int) int {
	if i < 0 || i >= len(numbers) {
		return -1
	}
	return numbers[i]
}

// Force has later collectives of the group use the named algorithms, as
// Config.Algorithms does for all groups. It replaces any earlier list, and every rank
// must call it between the same two collectives.
func (g *Group) Force(algorithms string) error {
	forced, err := parseAlgorithms(algorithms)
	if err == nil {
		g.endpoint.driver.Lock()
		g.chooser.forced = forced
		g.endpoint.driver.Unlock()
	}
	return err
}

// Split is a collective that makes a group of the ranks that pass the same colour, in
// the order of their keys and then of their ranks. A negative colour joins none, and
// returns nil. A group needs no closing.
func (g *Group) Split(ctx context.Context, colour, key int) (*Group, error) {
	all := make([]int64, 2*g.Size())
	var id uint64
	var c chooser
	err := g.call(ctx, func() *msg.Op {
		id = g.members.NextID(colour)
		c = g.chooser
		return g.allgather(Bytes([]int64{int64(colour), int64(key)}), Bytes(all))
	})
	if err != nil || colour < 0 {
		return nil, err
	}
	var ranks, peers, hosts []int
	for rank := range g.Size() {
		if all[2*rank] == int64(colour) {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(all[2*a+1], all[2*b+1]) })
	for _, rank := range ranks {
		peers = append(peers, g.Peer(rank))
		hosts = append(hosts, g.hosts[rank])
	}
	return newGroup(g.endpoint, id, peers, hosts, slices.Index(ranks, g.Rank()), c), nil
}

// start starts a call, unless its arguments have a fault. The lock is held.
func (g *Group) start(c plan.Call, data coll.Data, fault error) *msg.Op {
	e := g.endpoint
	if fault == nil && (c.Root < 0 || c.Root >= g.Size()) {
		fault = fmt.Errorf("the root is %d, and the ranks are 0 to %d", c.Root, g.Size()-1)
	}
	switch {
	case e.closing:
		return e.messages.Refuse(ErrClosed)
	case fault != nil:
		return e.messages.Refuse(fmt.Errorf("%w: %v: %w", ErrInvalid, c.Operation, fault))
	}
	c.Method = g.chooser.method(c.Operation, g.members.Shape, c.TypicalSize(g.members.Shape))
	c.Agree = g.chooser.agree
	return e.stack.Collectives.Start(&g.members, &c, data)
}

// call makes a blocking collective, which start starts under the lock.
func (g *Group) call(ctx context.Context, start func() *msg.Op) error {
	// A call that finishes without waiting never looks at its context again.
	if err := ctx.Err(); err != nil {
		return err
	}
	g.endpoint.driver.Lock()
	defer g.endpoint.driver.Unlock()
	return g.endpoint.complete(ctx, start(), nil)
}

// begin starts a collective that does not block, by calling start under the lock.
func (g *Group) begin(start func() *msg.Op) Request {
	g.endpoint.driver.Lock()
	defer g.endpoint.driver.Unlock()
	return g.endpoint.started(start())
}

var errOverlap = errors.New("send and recv overlap, and not as the operation allows")

func wantLen(name string, buf []byte, size int) error {
	if len(buf) != size {
		return fmt.Errorf("%s has %d bytes, and must have %d", name, len(buf), size)
	}
	return nil
}

func wantApart(send, recv []byte) error {
	if _, overlap := offsetIn(recv, send); overlap {
		return errOverlap
	}
	return nil
}

// placeOf checks that recv has the given size, and that send lies either outside recv or at the given offset in it.
func placeOf(send, recv []byte, offset, size int) (inPlace bool, err error) {
	at, overlap := offsetIn(recv, send)
	err = wantLen("recv", recv, size)
	if err == nil && overlap && at != offset {
		err = errOverlap
	}
	return overlap, err
}

// layOut turns the sizes of a buffer's blocks into their offsets.
func (g *Group) layOut(starts *[]int, name string, buf []byte, sizes []int) error {
	if len(sizes) != g.Size() {
		return fmt.Errorf("%s has %d sizes for %d ranks", name, len(sizes), g.Size())
	}
	total := 0
	*starts = append((*starts)[:0], 0)
	for rank, size := range sizes {
		if size < 0 || size > len(buf)-total {
			return fmt.Errorf("%s has %d bytes, and no room for the %d of rank %d at offset %d", name, len(buf), size, rank, total)
		}
		total += size
		*starts = append(*starts, total)
	}
	return wantLen(name, buf, total)
}
