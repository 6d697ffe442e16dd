//go:build !dpdk

package portdev

import (
	"errors"
	"fmt"
)

// OpenDPDK says how to get what this build lacks.
func OpenDPDK([]string, Config) (*Device, error) {
	return nil, fmt.Errorf("this program was built without DPDK%.0w: install libdpdk-dev and build it with "+
		"\"-tags dpdk\" and cgo, as \"make dpdk\" does for build/xnic-dpdk; "+
		"or let \"xnic-dpdk node\" own the port, and use the device \"node\"", errors.ErrUnsupported)
}
