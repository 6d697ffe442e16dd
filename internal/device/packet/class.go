package packet

import "github.com/xnic-net/xnic/device"

// A DSCP is a differentiated services codepoint, by which switches pick a queue (RFC 2474, 3).
type DSCP uint8

// MaxDSCP is the largest that fits in its six bits.
const MaxDSCP = 63

// A TrafficClass is the byte of an IP header that holds a DSCP and, below that, an ECN
// codepoint. IPv4 used to call it the type of service.
type TrafficClass uint8

const ecnBits = 2

// With returns the traffic class of a DSCP and an ECN codepoint.
func (d DSCP) With(ecn device.ECN) TrafficClass { return TrafficClass(d)<<ecnBits | TrafficClass(ecn) }

// OnPath returns the traffic class of a path's datagrams.
func (d DSCP) OnPath(options device.PathOptions) TrafficClass {
	if options.ECN {
		return d.With(device.ECT0)
	}
	return d.With(device.NotECT)
}

// ECN returns the ECN codepoint.
func (c TrafficClass) ECN() device.ECN { return device.ECN(c & (1<<ecnBits - 1)) }

// ipv6Class reads the class from an IPv6 header, where it follows the four bits of the version.
func ipv6Class(header []byte) TrafficClass { return TrafficClass(be.Uint16(header) >> 4) }
