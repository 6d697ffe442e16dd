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
	"github.com/xnic-net/xnic/internal/device/packet"
)

// A Device passes everything on to another, and records what is sent and received.
// The file is up to date after each batch, so a killed process leaves it readable.
type Device struct {
	device.Device
	local netip.AddrPort
	dscp  packet.DSCP
	file  *file
}

// Wrap starts a capture in a new file in dir, which only this user can read. The file's
// name starts with label, and dscp is the one that dev sends. After an error, dev is still
// the caller's to close.
func Wrap(dev device.Device, dscp packet.DSCP, dir, label string) (*Device, error) {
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
	d := &Device{Device: dev, local: local, dscp: dscp, file: newFile(out)}
	if d.file.writer.Flush() != nil {
		return nil, errors.Join(d.file.close(), os.Remove(out.Name()))
	}
	return d, nil
}

// File returns the path of the capture.
func (d *Device) File() string { return d.file.out.Name() }

// Receive implements device.Device. It records a DSCP of 0, since a device tells only the ECN codepoint.
func (d *Device) Receive(now time.Duration) []device.Datagram {
	datagrams := d.Device.Receive(now)
	for i := range datagrams {
		if in := &datagrams[i]; in.ICMP == device.NoICMP {
			d.file.add(in.Peer, d.localFor(in.Peer, in.Local), packet.DSCP(0).With(in.ECN), in.Payload)
		}
	}
	d.file.flush()
	return datagrams
}

// SendTo implements device.Device.
func (d *Device) SendTo(to netip.AddrPort, local netip.Addr, payload []byte) {
	d.file.add(d.localFor(to, local), to, d.dscp.With(device.NotECT), payload)
	d.Device.SendTo(to, local, payload)
	d.file.flush()
}

// Flush implements device.Device.
func (d *Device) Flush() (again bool) {
	again = d.Device.Flush()
	d.file.flush()
	return again
}

// OpenPath implements device.Device. What leaves from an extra port is recorded under the
// device's own, since a path does not tell its port.
func (d *Device) OpenPath(options device.PathOptions) device.Path {
	inner := d.Device.OpenPath(options)
	if inner == nil {
		return nil
	}
	from := d.localFor(options.To, options.Local)
	return &path{Path: inner, file: d.file, from: from, to: options.To, class: d.dscp.OnPath(options)}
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
	class    packet.TrafficClass
}

func (p *path) Commit(frames [][]byte) {
	for _, frame := range frames {
		p.file.add(p.from, p.to, p.class, frame)
	}
	p.Path.Commit(frames)
}
