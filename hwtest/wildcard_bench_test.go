package hwtest

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// BenchmarkAddress times a round trip of 32 bytes between endpoints on their interfaces' addresses, and on wildcards.
func BenchmarkAddress(b *testing.B) {
	b.Run("explicit", func(b *testing.B) { timeRoundTrips(b, xnic.Config{Interface: lab.Interface, Device: xnic.DeviceAuto}) })
	b.Run("wildcard", func(b *testing.B) { timeRoundTrips(b, xnic.Config{Device: xnic.DeviceAuto}) })
	b.Run("udp", func(b *testing.B) { timeRoundTrips(b, xnic.Config{Device: xnic.DeviceUDP}) })
}

func timeRoundTrips(b *testing.B, config xnic.Config) {
	const (
		size   = 32
		warmUp = 20000 // round trips, in which a wildcard attaches
	)
	hosts := labtest.New(b, lab.Config{}).Hosts
	open := func(h *lab.Host, addr string) (ep *xnic.Endpoint) {
		config.Key = testKey
		config.Addr = addr
		labtest.Do(b, h, func() (err error) {
			ep, err = xnic.Open(config)
			return err
		})
		b.Cleanup(func() { ep.Close() })
		return ep
	}
	server, client := open(hosts[0], onAnyAddr.Addr), open(hosts[1], "")
	ctx := b.Context()
	go func() {
		buf := make([]byte, size)
		for {
			status, err := server.Recv(ctx, xnic.AnyPeer, 0, buf)
			if err != nil || server.Send(ctx, status.Peer, 0, buf) != nil {
				return
			}
		}
	}()
	peer, err := client.Connect(ctx, netip.AddrPortFrom(hosts[0].Addr, labPort).String())
	if err != nil {
		b.Fatal(err)
	}
	buf := make([]byte, size)
	roundTrip := func() {
		if err := client.Send(ctx, peer, 0, buf); err != nil {
			b.Fatal(err)
		}
		if _, err := client.Recv(ctx, peer, 0, buf); err != nil {
			b.Fatal(err)
		}
	}
	for range warmUp {
		roundTrip()
	}
	before := client.Stats().Device
	b.ReportAllocs()
	for b.Loop() {
		roundTrip()
	}
	b.ReportMetric(float64(client.Stats().Device.XDPReceived-before.XDPReceived)/float64(b.N), "xdp/op")
}
