package xnet

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/address"
)

var defaultNetwork = New(xnic.Config{})

// Listen is [net.Listen] on xnic, configured by the XNIC_ variables. network is "tcp", "tcp4" or "tcp6".
func Listen(network, addr string) (net.Listener, error) { return defaultNetwork.Listen(network, addr) }

// DialContext is [net.Dialer.DialContext] on xnic, configured by the XNIC_ variables. network is "tcp", "tcp4" or "tcp6".
// A process's dials share endpoints.
func DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	return defaultNetwork.DialContext(ctx, network, addr)
}

// A Network listens and dials with its own settings, or on one endpoint. It is safe for concurrent use.
type Network struct {
	// Cores is how many cores each listener serves on, as for [xnic.OpenCores]. A Network from On ignores it.
	Cores int

	endpoints endpoints
	given     *endpoint // nil unless it is from On
}

// New returns a Network that opens endpoints with a config, and closes each when nothing uses it.
//
// Listen replaces config.Addr. A dial uses the endpoint that is open on the address from which this host reaches
// the peer, which may be a listener's, or else opens one. config.Addr or config.Interface can name another address.
func New(config xnic.Config) *Network { return &Network{endpoints: endpoints{config: config}} }

// On returns a Network that uses one endpoint, which stays the caller's to close, and may carry messages
// too. Listen takes the endpoint's own address, or port 0, or an empty string.
func On(ep *xnic.Endpoint) *Network { return &Network{given: newEndpoint(ep, nil)} }

// Listen is [net.Listen] on xnic. Its listeners are of type [*Listener].
func (n *Network) Listen(network, addr string) (net.Listener, error) {
	var l *Listener
	endpoints, err := n.listenEndpoints(network, addr)
	if err == nil {
		l, err = listen(endpoints)
	}
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: networkName, Addr: textAddr(addr), Err: netError(err)}
	}
	return l, nil
}

func (n *Network) listenEndpoints(network, addr string) ([]*endpoint, error) {
	addrs, err := resolve(context.Background(), network, cmp.Or(addr, ":0"))
	if err != nil {
		return nil, err
	}
	if n.given == nil {
		return n.endpoints.forListener(addrs, n.Cores)
	}
	own := n.given.addr
	isOwn := func(a netip.AddrPort) bool {
		return (a.Addr() == own.Addr() || a.Addr().IsUnspecified()) && (a.Port() == own.Port() || a.Port() == 0)
	}
	if !slices.ContainsFunc(addrs, isOwn) {
		return nil, fmt.Errorf("%w: the endpoint's address is %v; give that, or an empty string", syscall.EADDRNOTAVAIL, own)
	}
	return []*endpoint{n.given}, nil
}

// DialContext is [net.Dialer.DialContext] on xnic. Its connections are of type [*Conn].
func (n *Network) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := n.dial(ctx, network, addr)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: networkName, Addr: textAddr(addr), Err: dialError(err)}
	}
	return conn, nil
}

// dial tries the addresses of a name in turn, and returns the first error if all fail.
func (n *Network) dial(ctx context.Context, network, addr string) (*Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	addrs, err := resolve(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	var first error
	// One endpoint tries the addresses that it can reach by itself, with a share of the time for each.
	for _, family := range [...]string{"tcp4", "tcp6"} {
		to := ofFamily(family, addrs)
		if len(to) == 0 || ctx.Err() != nil {
			continue
		}
		conn, err := n.dialAmong(ctx, to)
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, cmp.Or(first, ctx.Err())
}

func (n *Network) dialAmong(ctx context.Context, to []netip.AddrPort) (conn *Conn, err error) {
	e := n.given
	if e == nil {
		e, err = n.endpoints.forDial(to[0])
	}
	if err != nil {
		return nil, err
	}
	conn, err = e.dial(ctx, to)
	if err != nil {
		e.release()
	}
	return conn, err
}

// resolve returns the addresses that addr stands for in a network. There is at least one.
func resolve(ctx context.Context, network, addr string) ([]netip.AddrPort, error) {
	if network != "tcp" && network != "tcp4" && network != "tcp6" {
		return nil, net.UnknownNetworkError(network)
	}
	host, service, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return nil, err
	}
	if host == "" && network == "tcp6" {
		host = "::"
	}
	addrs, err := address.Resolve(ctx, net.JoinHostPort(host, fmt.Sprint(port)))
	if err != nil {
		return nil, err
	}
	if host == "" && network == "tcp" { // As in package net, this stands for both families.
		addrs = slices.Insert(addrs, 0, netip.AddrPortFrom(netip.IPv6Unspecified(), uint16(port)))
	}
	addrs = ofFamily(network, addrs)
	if len(addrs) == 0 {
		return nil, &net.AddrError{Err: "no suitable address found", Addr: host}
	}
	return addrs, nil
}

func ofFamily(network string, addrs []netip.AddrPort) []netip.AddrPort {
	return slices.DeleteFunc(slices.Clone(addrs), func(a netip.AddrPort) bool {
		return network == "tcp4" && !a.Addr().Is4() || network == "tcp6" && a.Addr().Is4()
	})
}

// A textAddr is an address as the caller gave it, for an error.
type textAddr string

func (textAddr) Network() string  { return networkName }
func (a textAddr) String() string { return string(a) }
