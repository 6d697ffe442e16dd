// Package capture writes a device's datagrams to a pcap file, since tcpdump sees
// nothing of AF_XDP. A device that is not wrapped pays nothing.
package capture

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/xnic-net/xnic/device"
)

// A Device passes everything on to another, and records what is sent and received.
// The file is up to date after each batch, so a killed process leaves it readable.
type Device struct {
	device.Device
	local netip.AddrPort
	file  *file
}

// Wrap starts a capture in a new file in dir, which only this user can read. The file's
// name starts with label. After an error, dev is still the caller's to close.
func Wrap(dev device.Device, dir, label string) (*Device, error) {
	local := dev.Info().Addr
	host := strings.ReplaceAll(local.Addr().WithZone("").String(), ":", "_")
	var out *os.File
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		out, err = os.CreateTemp(dir, fmt.Sprintf("%s-%s-%d-*.pcap", label, host, local.Port()))
	}
	if err != nil {
		return nil, fmt.Errorf("%w; name a folder that this user can write to", err)
	}
	d := &Device{Device: dev, local: local, file: newFile(out)}
	if d.file.flush(); d.file.err != nil {
		return nil, errors.Join(d.file.close(), os.Remove(out.Name()))
	}
	return d, nil
}

// File returns the path of the capture.
func (d *Device) File() string { return d.file.out.Name() }

// Receive implements device.Device.
func (d *Device) Receive(now time.Duration) []device.Datagram {
	datagrams := d.Device.Receive(now)
	for i := range datagrams {
		if in := &datagrams[i]; in.ICMP == device.NoICMP {
			d.file.add(in.Peer, d.localFor(in.Peer, in.Local), in.Payload)
		}
	}
	d.file.flush()
	return datagrams
}

// SendTo implements device.Device.
func (d *Device) SendTo(to netip.AddrPort, payload []byte) {
	d.file.add(d.localFor(to, netip.Addr{}), to, payload)
	d.Device.SendTo(to, payload)
	d.file.flush()
}

// Flush implements device.Device.
func (d *Device) Flush() (again bool) {
	again = d.Device.Flush()
	d.file.flush()
	return again
}

// Path implements device.Device.
func (d *Device) Path(to netip.AddrPort) device.Path {
	return &path{Path: d.Device.Path(to), file: d.file, from: d.localFor(to, netip.Addr{}), to: to}
}

// SendVia implements device.Wildcard.
func (d *Device) SendVia(local netip.Addr, to netip.AddrPort, payload []byte) {
	wildcard, ok := d.Device.(device.Wildcard)
	if !ok {
		d.SendTo(to, payload)
		return
	}
	d.file.add(d.localFor(to, local), to, payload)
	wildcard.SendVia(local, to, payload)
	d.file.flush()
}

// PathVia implements device.Wildcard.
func (d *Device) PathVia(local netip.Addr, to netip.AddrPort) device.Path {
	wildcard, ok := d.Device.(device.Wildcard)
	if !ok {
		return d.Path(to)
	}
	return &path{Path: wildcard.PathVia(local, to), file: d.file, from: d.localFor(to, local), to: to}
}

// Close implements device.Device. It also tells of a capture that has ended early.
func (d *Device) Close() error { return errors.Join(d.Device.Close(), d.file.close()) }

// localFor returns our end of a datagram's path. Unless the address is known, that is the
// device's own in the peer's family, for [::] serves IPv4 too.
func (d *Device) localFor(peer netip.AddrPort, known netip.Addr) netip.AddrPort {
	if known.IsValid() {
		return netip.AddrPortFrom(known, d.local.Port())
	}
	if peer.Addr().Unmap().Is4() && !d.local.Addr().Is4() {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), d.local.Port())
	}
	return d.local
}

type path struct {
	device.Path
	file     *file
	from, to netip.AddrPort
	frame    []byte
	train    *path
}

func (p *path) Frame() []byte {
	p.frame = p.Path.Frame()
	return p.frame
}

func (p *path) Send(n int) {
	p.file.add(p.from, p.to, p.frame[:n])
	p.Path.Send(n)
}

func (p *path) Train() device.Path {
	train := p.Path.Train()
	if train == nil {
		return nil
	}
	if p.train == nil {
		p.train = &path{file: p.file, from: p.from, to: p.to}
	}
	p.train.Path = train
	return p.train
}

// Variant records under the device's own port, since a path does not tell its own.
func (p *path) Variant(n int) device.Path { return p.recorded(p.Path.Variant(n)) }

func (p *path) Detour() device.Path { return p.recorded(p.Path.Detour()) }

func (p *path) recorded(other device.Path) device.Path {
	if other == nil {
		return nil
	}
	return &path{Path: other, file: p.file, from: p.from, to: p.to}
}
