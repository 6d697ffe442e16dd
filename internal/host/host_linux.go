//go:build linux && !portable

package host

import (
	"errors"
	"net/netip"

	"github.com/xnic-net/xnic/internal/device/devices"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/internal/statsock"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/link"
)

// A system holds what only Linux has. Each pointer is nil if the endpoint does without it.
type system struct {
	attachment  *node.Attachment // Attach turns it into the client for the first key
	clients     map[link.Key]*node.Client
	keys        []link.Key // only a KeyChange uses them
	left        node.Stats // of the clients whose keys have been removed
	connector   *shm.Connector
	statsSocket *statsock.Server
	addr        netip.AddrPort // a copy, since the device may be read only under its owner's lock
}

func (r *Resources) openDevice() (err error) {
	config := r.config.Device
	config.Manager = r.openManager
	r.Choice, err = devices.Open(config)
	if err != nil && r.attachment != nil {
		r.attachment.Close()
	}
	return err
}

// Attach lets the stack reach peers through shared memory and through the node manager.
func (r *Resources) Attach(stack *proto.Stack) (err error) {
	r.addr = stack.Addr()
	r.keys = []link.Key{r.config.Key}
	r.Hub, err = shm.NewHub()
	if err != nil {
		return err
	}
	r.shareMemory(stack)
	if r.attachment != nil {
		err = r.startFirstClient(stack)
	}
	return errors.Join(err, r.Device.Watch(r.Hub.FD()))
}

// shareMemory may fail without harm, since the device then reaches the peers on this host.
func (r *Resources) shareMemory(stack *proto.Stack) {
	if r.config.Device.Kind == devices.UDP || r.config.NoSharedMemory {
		r.WhyNoSharedMemory = "the UDP device was asked for"
		return
	}
	connector, err := shm.NewConnector(r.Hub, shm.Config{
		Addr:      stack.Addr(),
		Keys:      []link.Key{r.config.Key},
		Trusted:   r.config.Trusted,
		MaxRecord: stack.MaxRecord(),
		Channels:  &stack.Channels,
		Accept:    stack.Accept,
	})
	if err != nil {
		r.WhyNoSharedMemory = err.Error()
		return
	}
	r.connector = connector
	stack.Local = connector
}

// Stats returns the counters. It still works after Close.
func (r *Resources) Stats() (stats Stats) {
	if r.connector != nil {
		stats.SharedSent = r.connector.Stats.Sent
		stats.SharedReceived = r.connector.Stats.Received
		stats.SharedPeers = r.connector.Stats.Peers
	}
	stats.NodeSent = r.left.Sent
	stats.NodeReceived = r.left.Received
	for _, c := range r.clients {
		stats.NodeSent += c.Stats.Sent
		stats.NodeReceived += c.Stats.Received
	}
	return stats
}

// Close releases all but the stats socket. It frees the port last, so that whoever gets
// that next finds the port's name in shared memory free too.
func (r *Resources) Close() (err error) {
	if r.attachment != nil {
		r.attachment.Close()
	}
	if r.connector != nil {
		err = r.connector.Close()
	}
	for _, c := range r.clients {
		c.Close()
	}
	if r.Hub != nil {
		r.Hub.Close()
	}
	return errors.Join(err, r.Device.Close())
}

// ServeStats lets xnic stat find the endpoint, also by its shared address if that is valid. report is called on another goroutine.
func (r *Resources) ServeStats(shared netip.AddrPort, report func() any) (err error) {
	r.statsSocket, err = statsock.Serve(statsock.Endpoint, r.config.Rank, r.addr, shared.Port(), report)
	return err
}

// CloseStats undoes ServeStats. It waits for a report that is being made.
func (r *Resources) CloseStats() { r.statsSocket.Close() }
