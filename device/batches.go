package device

import "net/netip"

// Batches gives a Sender the batch contract. It goes when Sender and Path do, and
// BatchSender and BatchPath take their names.
func Batches(s Sender) BatchSender { return &batches{old: s, ports: map[PathOptions]*sharedPort{}} }

type batches struct {
	old    Sender
	sample Path
	ports  map[PathOptions]*sharedPort
}

type sharedPort struct {
	path  Path
	users int
}

func (b *batches) Flush() bool { return b.old.Flush() }

func (b *batches) OffersGSO() bool { return b.sample != nil && b.sample.Train() != nil }

func (b *batches) SendTo(to netip.AddrPort, local netip.Addr, payload []byte) {
	if w, ok := b.old.(Wildcard); ok && local.IsValid() {
		w.SendVia(local, to, payload)
		return
	}
	b.old.SendTo(to, payload)
}

func (b *batches) OpenPath(o PathOptions) BatchPath {
	p := &batchPath{owner: b, key: o, gso: o.GSO}
	p.key.GSO = false
	if w, ok := b.old.(Wildcard); ok && o.Local.IsValid() {
		p.Path = w.PathVia(o.Local, o.To)
	} else {
		p.Path = b.old.Path(o.To)
	}
	b.sample = p.Path
	if o.ViaKernel {
		p.Path = p.Detour()
	}
	if p.Path == nil {
		return nil
	}
	if o.SourcePort == 0 {
		return p
	}
	if b.ports[p.key] == nil {
		variant := p.Variant(o.SourcePort - 1)
		if variant == nil {
			return nil
		}
		b.ports[p.key] = &sharedPort{path: variant}
	}
	b.ports[p.key].users++
	p.Path = b.ports[p.key].path
	return p
}

type batchPath struct {
	Path
	owner  *batches
	key    PathOptions
	gso    bool
	lender Path
}

func (p *batchPath) Reserve(frames [][]byte, size int) int {
	p.lender = p.Path
	if p.gso {
		p.lender = p.Train()
	}
	frame := p.lender.Frame()
	if frame == nil {
		return 0
	}
	frames[0] = frame[:size]
	return 1
}

func (p *batchPath) Commit(frames [][]byte) {
	for _, frame := range frames {
		p.lender.Send(len(frame))
	}
}

func (p *batchPath) Release() {
	port := p.owner.ports[p.key]
	if port == nil {
		return
	}
	port.users--
	if port.users == 0 {
		delete(p.owner.ports, p.key)
		p.Path.Release()
	}
}
