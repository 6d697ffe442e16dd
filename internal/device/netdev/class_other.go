//go:build !linux && !darwin && !freebsd

package netdev

import (
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

// setsClass is false because Windows, for one, accepts IP_TOS and ignores it.
const setsClass = false

func setClass(uintptr, packet.TrafficClass) {}
func reportClass(uintptr)                   {}
func parseECN([]byte) device.ECN            { return device.NotECT }
