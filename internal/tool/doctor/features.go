package doctor

import (
	"errors"
	"fmt"
	"os"

	"github.com/mdlayher/genetlink"
	"github.com/mdlayher/netlink"
)

// A Feature is something that a driver says its native XDP can do.
type Feature string

// The features that bear on xnic.
const (
	Redirect    Feature = "redirect"
	ZeroCopy    Feature = "xsk-zerocopy"
	MultiBuffer Feature = "rx-sg"
)

// From linux/netdev.h.
const (
	netdevGet         = 1
	netdevIndex       = 1
	netdevXDPFeatures = 3
)

// featureBits is enum netdev_xdp_act, from its lowest bit.
var featureBits = []Feature{"basic", Redirect, "ndo-xmit", ZeroCopy, "hw-offload", MultiBuffer, "ndo-xmit-sg"}

// xdpFeatures returns nil on a kernel that has no netdev family.
func xdpFeatures(ifindex int) ([]Feature, error) {
	conn, err := genetlink.Dial(nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	family, err := conn.GetFamily("netdev")
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	encoder := netlink.NewAttributeEncoder()
	encoder.Uint32(netdevIndex, uint32(ifindex))
	request := genetlink.Message{Header: genetlink.Header{Command: netdevGet, Version: family.Version}}
	request.Data, err = encoder.Encode()
	if err != nil {
		return nil, err
	}
	replies, err := conn.Execute(request, family.ID, netlink.Request)
	if err != nil {
		return nil, err
	}
	if len(replies) != 1 {
		return nil, fmt.Errorf("the kernel gave %d replies to one request", len(replies))
	}
	return decodeFeatures(replies[0].Data)
}

func decodeFeatures(attributes []byte) ([]Feature, error) {
	decoder, err := netlink.NewAttributeDecoder(attributes)
	if err != nil {
		return nil, err
	}
	var bits uint64
	for decoder.Next() {
		if decoder.Type() == netdevXDPFeatures {
			bits = decoder.Uint64()
		}
	}
	features := []Feature{}
	for bit, feature := range featureBits {
		if bits&(1<<bit) != 0 {
			features = append(features, feature)
		}
	}
	return features, decoder.Err()
}
