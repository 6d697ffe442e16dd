//go:build dpdk

package portdev

import (
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/dpdk"
)

const _ = uint(dpdk.MaxKept - device.MaxHolds) // the port can keep what the device may

// OpenDPDK opens a device on the port that EAL's arguments name. Of config it reads only
// the addresses and the DSCP.
func OpenDPDK(ealArgs []string, config Config) (*Device, error) {
	args, err := dpdk.ParseArgs(ealArgs)
	if err == nil {
		err = config.Check()
	}
	if err != nil {
		return nil, err
	}
	args.Addr = config.Addr.Addr()
	port, err := dpdk.Open(args)
	if err != nil {
		return nil, err
	}
	info := port.Info()
	config.Name = info.Name
	config.MAC = info.MAC
	config.MTU = info.MTU
	config.Offload = info.Offload
	config.SharedWith = info.SharedWith
	// Virtual drivers take any size of ring, and hold as few as 512 frames.
	config.Backlog = min(info.Ring/2, 448)
	return Open(port, config)
}
