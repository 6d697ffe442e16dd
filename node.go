package xnic

import (
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/proto"
)

// openNode makes contact with the node manager.
func openNode(config *Config, addr netip.AddrPort, reason string) (*outlet, error) {
	a, err := findManager(config, addr.Addr())
	if err != nil {
		return nil, err
	}
	dev, err := takePort(a, config, addr.Port())
	var o *outlet
	if err == nil {
		o, err = describe(dev, DeviceNode, reason)
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	o.manager, o.info.Manager = a, a.Manager.Device
	return o, nil
}

// takePort returns a UDP socket, which only keeps the port and refers those who dial it to
// the manager. A bare manager does both itself, so the endpoint enrols with it at once.
func takePort(a *node.Attachment, config *Config, port uint16) (device.Device, error) {
	if !a.Manager.Bare {
		return udpdev.Open(netip.AddrPortFrom(a.Manager.Addr.Addr(), port))
	}
	if err := a.Enrol(config.enrolment(port)); err != nil {
		return nil, err
	}
	return a.Device()
}

func (c *Config) enrolment(port uint16) node.Enrolment {
	return node.Enrolment{Port: port, Key: c.Key, Trusted: c.Protection == Trusted, PeerTimeout: c.PeerTimeout, DialTimeout: c.dialTimeout}
}

// bareManager returns the address of the host's manager if no interface has it, and
// Interface allows it. Whatever is wrong with the manager is left for openNode to report.
func (c *Config) bareManager() (addr netip.Addr) {
	a, err := node.Inquire(c.NodeSocket, netip.IPv4Unspecified())
	if err != nil {
		return addr
	}
	defer a.Close()
	subnet, _ := netip.ParsePrefix(c.Interface) // for a name it contains nothing
	if own := a.Manager.Addr.Addr(); a.Manager.Bare && (c.Interface == "" || subnet.Contains(own)) {
		return own
	}
	return addr
}

// findManager prefers the host's manager to the job's, unless another socket than the default was named.
func findManager(config *Config, addr netip.Addr) (*node.Attachment, error) {
	a, err := inquire(config.NodeSocket, config.Device, addr)
	jobs := os.Getenv(node.JobVariable)
	if err == nil || jobs == "" || config.NodeSocket != node.DefaultSocket {
		return a, err
	}
	a, second := inquire(jobs, config.Device, addr)
	if second == nil || errors.Is(err, os.ErrNotExist) {
		return a, second
	}
	return nil, fmt.Errorf("%w; %s", err, second.Error())
}

func inquire(socket string, kind Device, addr netip.Addr) (*node.Attachment, error) {
	a, err := node.Inquire(socket, addr)
	// No other device can have a bare manager's address, but auto never moves an endpoint there.
	if err == nil && kind == DeviceAuto && !a.Manager.XDP && (!a.Manager.Bare || addr.IsUnspecified()) {
		a.Close()
		return nil, fmt.Errorf("the node manager has no AF_XDP either: %s", a.Manager.Device)
	}
	return a, err
}

// outnumberQueues reports whether so many ranks cannot each have a queue for addr.
func outnumberQueues(ranks int, addr netip.Addr) bool {
	routes, err := route.Open()
	if err != nil {
		return false
	}
	defer routes.Close()
	port, err := routes.Port(addr)
	return err == nil && ranks > port.Queues
}

// enrol gives the manager the key, and the stack its line to the manager.
func (e *Endpoint) enrol(a *node.Attachment, stack *proto.Stack, config *Config) (err error) {
	if a == nil {
		return nil
	}
	defer a.Close()
	if !a.Manager.Bare {
		err = a.Enrol(config.enrolment(stack.Addr().Port()))
	}
	if err == nil {
		e.trunk, err = a.Start(e.hub, stack)
	}
	if err == nil && a.Manager.Bare && e.neighbours != nil {
		e.trunk.Lost = e.neighbours.StopListening // the next manager may give the port to another
	}
	return err
}
