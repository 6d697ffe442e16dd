//go:build linux && !portable

package host

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/devices"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/link"
)

// ErrManagerLost is the cause with which operations fail once the node manager has ended.
var ErrManagerLost = node.ErrLost

// BareManager returns the address of the manager at socket if no interface has it, as with
// DPDK, or else the zero address. Whatever is wrong with the manager is left for Open to report.
func BareManager(socket string) netip.Addr {
	a, err := node.Inquire(cmp.Or(socket, node.DefaultSocket), netip.IPv4Unspecified())
	if err != nil {
		return netip.Addr{}
	}
	defer a.Close()
	if !a.Manager.Bare {
		return netip.Addr{}
	}
	return a.Manager.Addr.Addr()
}

// openManager is devices.Config.Manager.
func (r *Resources) openManager() (dev device.Device, ownsAddr bool, err error) {
	a, err := r.config.findManager()
	if err != nil {
		return nil, false, err
	}
	dev, err = r.config.takePort(a)
	if err != nil {
		a.Close()
		return nil, false, err
	}
	r.attachment = a
	r.Manager = a.Manager.Device
	return dev, a.Manager.Bare, nil
}

// findManager prefers the host's manager to the job's. If a socket was named, it tries only that.
func (c *Config) findManager() (*node.Attachment, error) {
	socket := cmp.Or(c.NodeSocket, node.DefaultSocket)
	a, hostErr := c.inquire(socket)
	jobSocket := os.Getenv(node.JobVariable)
	if hostErr == nil || jobSocket == "" || socket != node.DefaultSocket {
		return a, hostErr
	}
	a, jobErr := c.inquire(jobSocket)
	if jobErr == nil || errors.Is(hostErr, os.ErrNotExist) {
		return a, jobErr
	}
	return nil, fmt.Errorf("%w; %s", hostErr, jobErr.Error())
}

// inquire passes over a manager that would be no faster than UDP, unless one was asked for.
// A bare manager is the only device that can have its address, so it serves those who name that.
func (c *Config) inquire(socket string) (*node.Attachment, error) {
	addr := c.Device.Addr.Addr()
	a, err := node.Inquire(socket, addr)
	if err != nil {
		return nil, err
	}
	ownsAddr := a.Manager.Bare && !addr.IsUnspecified()
	if c.Device.Kind == devices.Auto && !a.Manager.XDP && !ownsAddr {
		a.Close()
		return nil, fmt.Errorf("the node manager has no AF_XDP either: %s", a.Manager.Device)
	}
	if c.Device.DSCP != 0 && c.Device.DSCP != a.Manager.DSCP {
		a.Close()
		return nil, fmt.Errorf("the node manager sends with DSCP %d, and this endpoint asks for %d: "+
			"give both the same %s, or the endpoint none", a.Manager.DSCP, c.Device.DSCP, devices.DSCPVariable)
	}
	return a, nil
}

// takePort returns a UDP socket, which only keeps the port and refers those who dial it to
// the manager. A bare manager does both itself, so the endpoint enrols with it at once.
func (c *Config) takePort(a *node.Attachment) (device.Device, error) {
	port := c.Device.Addr.Port()
	if !a.Manager.Bare {
		return udpdev.Open(netip.AddrPortFrom(a.Manager.Addr.Addr(), port), a.Manager.DSCP)
	}
	if err := a.Enrol(c.enrolment(port, c.Key)); err != nil {
		return nil, err
	}
	return a.Device()
}

func (c *Config) enrolment(port uint16, key link.Key) node.Enrolment {
	return node.Enrolment{Port: port, Key: key[:], Trusted: c.Trusted, PeerTimeout: c.PeerTimeout, DialTimeout: c.DialTimeout}
}

// startFirstClient gives the manager the first key, and the stack its trunk to the manager.
func (r *Resources) startFirstClient(stack *proto.Stack) error {
	a := r.attachment
	key := r.config.Key
	if !a.Manager.Bare {
		if err := a.Enrol(r.config.enrolment(r.addr.Port(), key)); err != nil {
			return err
		}
	}
	c, err := r.startClient(stack, a, key)
	if err != nil {
		return err
	}
	r.clients = map[link.Key]*node.Client{key: c}
	stack.Manager = c
	return nil
}

func (r *Resources) startClient(stack *proto.Stack, a *node.Attachment, key link.Key) (*node.Client, error) {
	c, err := a.Start(r.Hub, stack, link.KeyIDOf(key))
	if err == nil {
		c.Lost = r.onManagerLost
	}
	return c, err
}

// onManagerLost ends the clients of all keys, since the manager may have cut off only one.
func (r *Resources) onManagerLost() {
	for _, c := range r.clients {
		c.Drain()
	}
	if r.attachment.Manager.Bare && r.connector != nil {
		r.connector.StopListening() // The next manager may give the port to another endpoint.
	}
}
