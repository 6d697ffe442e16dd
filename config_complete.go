package xnic

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/proto/msg"
)

const (
	keyFileVariable    = "XNIC_KEY_FILE"
	interfaceVariable  = "XNIC_IFACE"
	deviceVariable     = "XNIC_DEVICE"
	protectionVariable = "XNIC_PROTECTION"
	nodeVariable       = "XNIC_NODE_SOCKET"
	dpdkVariable       = "XNIC_DPDK_ARGS"
	gatewayVariable    = "XNIC_GATEWAY"
	algorithmsVariable = "XNIC_ALGORITHMS"
	profileVariable    = "XNIC_PROFILE"
	checkVariable      = "XNIC_CHECK_COLLECTIVES"
	attachVariable     = "XNIC_ATTACH"
	copyVariable       = "XNIC_COPY"
	busyPollVariable   = "XNIC_BUSY_POLL"
	ntupleVariable     = "XNIC_NTUPLE"
	captureVariable    = "XNIC_CAPTURE_DIR"

	defaultSpin     = 200 * time.Microsecond
	defaultMaxPeers = 1 << 16
)

// complete fills in the defaults, and checks the result.
func (c *Config) complete() error {
	c.Addr = cmp.Or(c.Addr, ":0")
	c.Device = cmp.Or(c.Device, Device(os.Getenv(deviceVariable)), DeviceAuto)
	c.Protection = cmp.Or(c.Protection, Protection(os.Getenv(protectionVariable)), Sealed)
	c.Attach = cmp.Or(c.Attach, Attach(os.Getenv(attachVariable)), AttachAuto)
	c.NodeSocket = cmp.Or(c.NodeSocket, os.Getenv(nodeVariable), node.DefaultSocket)
	c.CaptureDir = cmp.Or(c.CaptureDir, os.Getenv(captureVariable))
	c.Gateway = cmp.Or(c.Gateway, os.Getenv(gatewayVariable))
	if len(c.DPDKArgs) == 0 {
		c.DPDKArgs = strings.Fields(os.Getenv(dpdkVariable))
	}
	c.Queues = cmp.Or(c.Queues, 1)
	c.Spin = cmp.Or(c.Spin, defaultSpin)
	c.MaxPeers = cmp.Or(c.MaxPeers, defaultMaxPeers)
	c.MaxMessageSize = cmp.Or(c.MaxMessageSize, msg.DefaultLimits().Message)
	c.MaxUnexpected = cmp.Or(c.MaxUnexpected, msg.DefaultLimits().Unexpected)
	var algorithmsErr error
	c.forced, algorithmsErr = parseAlgorithms(cmp.Or(c.Algorithms, os.Getenv(algorithmsVariable)))
	return errors.Join(
		oneOf("Device (or "+deviceVariable+")", c.Device, DeviceAuto, DeviceXDP, DeviceNode, DeviceUDP, DeviceDPDK),
		algorithmsErr,
		switchOn(&c.CheckCollectives, checkVariable),
		oneOf("Protection (or "+protectionVariable+")", c.Protection, Sealed, Trusted),
		oneOf("Attach (or "+attachVariable+")", c.Attach, AttachAuto, AttachNative, AttachGeneric),
		switchOn(&c.ForceCopy, copyVariable),
		switchOn(&c.BusyPoll, busyPollVariable),
		switchOn(&c.Ntuple, ntupleVariable),
		atLeast("Queues", c.Queues, 1),
		c.completeTimeouts(),
		atLeast("MaxPeers", c.MaxPeers, 1),
		atLeast("MaxMessageSize", c.MaxMessageSize, 1),
		atLeast("MaxUnexpected", c.MaxUnexpected, 1),
		checkEngineCPUs(c.EngineCPUs),
		checkKey(c.Key),
	)
}

// switchOn sets an option if its variable is 1.
func switchOn(option *bool, variable string) error {
	value := cmp.Or(os.Getenv(variable), "0")
	*option = *option || value == "1"
	return oneOf(variable, value, "0", "1")
}

func oneOf[T ~string](name string, value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%w: %s is %q and must be one of %q", ErrInvalid, name, value, choices)
}

func atLeast[T int | time.Duration](name string, value, least T) error {
	if value >= least {
		return nil
	}
	return fmt.Errorf("%w: %s is %v and must be at least %v, or zero for the default", ErrInvalid, name, value, least)
}

// loadProfile reads the file that the configuration names, if any.
func (c *Config) loadProfile() (err error) {
	name := cmp.Or(c.Profile, os.Getenv(profileVariable))
	if name == "" {
		return nil
	}
	if c.profile, err = model.Load(name); err != nil {
		return fmt.Errorf("%w: Profile (or %s): %w", ErrInvalid, profileVariable, err)
	}
	return nil
}

func (c *Config) limits() msg.Limits {
	limits := msg.LimitsFor(c.MaxUnexpected)
	limits.Message = c.MaxMessageSize
	limits.KeepMatches = c.InJob // MPI lets no receive write beyond the end of its message.
	if c.profile != nil {
		limits.Eager = c.profile.EagerLimit
	}
	return limits
}
