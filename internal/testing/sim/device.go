package sim

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/device"
)

// send sends from a port of the node's present address. Zero stands for its own.
func (p *Node) send(port uint16, to netip.AddrPort, payload []byte, ecn device.ECN) {
	p.spent += p.config.DatagramTime
	p.network.send(netip.AddrPortFrom(p.Addr.Addr(), cmp.Or(port, p.Addr.Port())), to, payload, ecn)
}

// SendTo implements device.Sender.
func (p *Node) SendTo(to netip.AddrPort, _ netip.Addr, payload []byte) {
	p.send(0, to, payload, device.NotECT)
}

// Flush implements device.Sender.
func (p *Node) Flush() bool { return false }

// GSOThreshold implements device.Sender. The network tells such packets by their flag.
func (p *Node) GSOThreshold() int {
	if !p.network.GSO {
		return 0
	}
	return 3
}

// An extraPort is a source port other than the node's own.
type extraPort struct {
	number uint16
	paths  int
	icmp   []device.Datagram // wait until a path is released, as on a real device
}

type portKey struct {
	to         netip.AddrPort
	sourcePort int
}

// OpenPath implements device.Sender. It picks an extra port at random, as a kernel does.
func (p *Node) OpenPath(options device.PathOptions) device.Path {
	path := &path{node: p, options: options}
	if options.SourcePort == 0 {
		return path
	}
	port := p.ports[path.key()]
	if port == nil {
		port = &extraPort{number: uint16(1<<15 + p.network.random.IntN(1<<15))}
		p.ports[path.key()] = port
		p.network.extraPorts[netip.AddrPortFrom(p.Addr.Addr(), port.number)] = port
		p.ExtraPorts++
	}
	port.paths++
	path.port = port.number
	return path
}

type path struct {
	node    *Node
	options device.PathOptions
	port    uint16 // zero for the node's own
}

func (p *path) key() portKey { return portKey{to: p.options.To, sourcePort: p.options.SourcePort} }

func (p *path) Reserve(frames [][]byte, size int) int {
	node := p.node
	n := min(len(frames), node.framesLeft, device.MaxBatch)
	node.arena = slices.Grow(node.arena[:0], n*size)
	for i := range n {
		frames[i] = node.arena[i*size : (i+1)*size : (i+1)*size]
	}
	return n
}

func (p *path) Commit(frames [][]byte) {
	node := p.node
	ecn := device.NotECT
	if p.options.ECN {
		ecn = device.ECT0
	}
	for _, datagram := range frames {
		node.framesLeft--
		direct := !p.options.ViaKernel && !inGSOBatch(datagram)
		if !direct || node.Spoils == nil || !node.Spoils(len(datagram)) {
			node.send(p.port, p.options.To, datagram, ecn)
		}
	}
}

func (p *path) Suspect() {}

func (p *path) Release() {
	if p.port == 0 {
		return
	}
	node, network := p.node, p.node.network
	port := node.ports[p.key()]
	for _, d := range port.icmp {
		network.At(network.Now, func() { node.enqueue(d) })
	}
	port.icmp = nil
	port.paths--
	if port.paths == 0 {
		delete(node.ports, p.key())
		delete(network.extraPorts, netip.AddrPortFrom(node.Addr.Addr(), p.port))
		node.ExtraPorts--
	}
}
