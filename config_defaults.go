package xnic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xnic-net/xnic/internal/address"
	"github.com/xnic-net/xnic/internal/device/devices"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/host"
	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/internal/quantity"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/proto/msg"
)

const (
	keyFileVariable     = "XNIC_KEY_FILE"
	interfaceVariable   = "XNIC_IFACE"
	deviceVariable      = "XNIC_DEVICE"
	protectionVariable  = "XNIC_PROTECTION"
	nodeVariable        = "XNIC_NODE_SOCKET"
	dpdkVariable        = "XNIC_DPDK_ARGS"
	gatewayVariable     = "XNIC_GATEWAY"
	algorithmsVariable  = "XNIC_ALGORITHMS"
	profileVariable     = "XNIC_PROFILE"
	checkVariable       = "XNIC_CHECK_COLLECTIVES"
	captureVariable     = "XNIC_CAPTURE_DIR"
	peerTimeoutVariable = "XNIC_PEER_TIMEOUT"
	eagerLimitVariable  = "XNIC_EAGER_LIMIT"
	unexpectedVariable  = "XNIC_MAX_UNEXPECTED"
)

const (
	defaultMaxPeers    = 1 << 16
	defaultPeerTimeout = 30 * time.Second
	// jobPeerTimeout lets a rank stand at a breakpoint. It is about how long TCP retransmits on
	// Linux. A job can afford it, since its launcher reports the ranks and hosts that die.
	jobPeerTimeout = 15 * time.Minute

	minPeerTimeout = 10 * time.Millisecond
	// maxPeerTimeout is as good as no limit, yet no deadline that is computed from it overflows.
	maxPeerTimeout = 100 * 365 * 24 * time.Hour
)

// complete fills in the defaults, and checks the result.
func (c *Config) complete() error {
	c.Addr = cmp.Or(c.Addr, ":0")
	c.Device = cmp.Or(c.Device, Device(os.Getenv(deviceVariable)), DeviceAuto)
	c.Protection = cmp.Or(c.Protection, Protection(os.Getenv(protectionVariable)), Sealed)
	c.NodeSocket = cmp.Or(c.NodeSocket, os.Getenv(nodeVariable))
	c.CaptureDir = cmp.Or(c.CaptureDir, os.Getenv(captureVariable))
	c.Gateway = cmp.Or(c.Gateway, os.Getenv(gatewayVariable))
	if len(c.DPDKArgs) == 0 {
		c.DPDKArgs = strings.Fields(os.Getenv(dpdkVariable))
	}
	c.Queues = cmp.Or(c.Queues, 1)
	c.MaxPeers = cmp.Or(c.MaxPeers, defaultMaxPeers)
	c.MaxMessageSize = cmp.Or(c.MaxMessageSize, msg.DefaultLimits().Message)
	var algorithmsErr error
	c.forced, algorithmsErr = parseAlgorithms(cmp.Or(c.Algorithms, os.Getenv(algorithmsVariable)))
	return errors.Join(
		oneOf("Device (or "+deviceVariable+")", c.Device, DeviceAuto, DeviceXDP, DeviceNode, DeviceUDP, DeviceDPDK),
		algorithmsErr,
		switchOn(&c.CheckCollectives, checkVariable),
		oneOf("Protection (or "+protectionVariable+")", c.Protection, Sealed, Trusted),
		checkInterface(c.Interface),
		c.completeTuning(),
		c.completeSpin(),
		c.completeDSCP(),
		atLeast("Queues", c.Queues, 1),
		c.completeTimeouts(),
		atLeast("MaxPeers", c.MaxPeers, 1),
		atLeast("MaxMessageSize", c.MaxMessageSize, 1),
		c.completeMaxUnexpected(),
		c.completeEagerLimit(),
		checkEngineCPUs(c.EngineCPUs),
		checkKey(c.Key),
	)
}

func checkInterface(list string) error {
	if _, err := route.ParseSelection(list); err != nil {
		return fmt.Errorf("%w: Interface (or %s): %w", ErrInvalid, interfaceVariable, err)
	}
	return nil
}

func (c *Config) completeTuning() error {
	c.tuning = devices.Tuning{Attach: string(c.Attach), ForceCopy: c.ForceCopy, BusyPoll: c.BusyPoll, Ntuple: c.Ntuple}
	if err := c.tuning.Complete(os.Getenv); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

func (c *Config) completeSpin() (err error) {
	if c.Spin == 0 {
		c.Spin, err = progress.ParseSpin(os.Getenv(progress.SpinVariable))
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

func (c *Config) completeDSCP() error {
	if c.DSCP < 0 || c.DSCP > packet.MaxDSCP {
		return fmt.Errorf("%w: DSCP is %d and must be from 0 to %d", ErrInvalid, c.DSCP, packet.MaxDSCP)
	}
	if c.DSCP != 0 {
		return nil
	}
	dscp, err := devices.ParseDSCP(os.Getenv(devices.DSCPVariable))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	c.DSCP = int(dscp)
	return nil
}

func checkEngineCPUs(cpus []int) error {
	if len(cpus) > 0 && runtime.GOMAXPROCS(0) < 2 {
		return fmt.Errorf("%w: EngineCPUs needs GOMAXPROCS of 2 or more; start the process on the engine's CPUs too, or set it",
			ErrInvalid)
	}
	return nil
}

// localAddrs returns the addresses on which Open may listen. A job picks its own, with all its hosts in view.
func (c *Config) localAddrs() ([]netip.AddrPort, error) {
	if c.Interface == "" || c.Device == DeviceDPDK { // A DPDK port belongs to none of the kernel's interfaces.
		return address.Resolve(context.Background(), c.Addr)
	}
	addr, err := address.OnInterface(c.Addr, c.Interface, c.bareManager)
	return []netip.AddrPort{addr}, err
}

// bareManager returns the address of the node manager that was asked for, if no interface has
// that address and Interface allows it. Otherwise it returns the zero address.
func (c *Config) bareManager() netip.Addr {
	if c.Device != DeviceNode {
		return netip.Addr{}
	}
	addr := host.BareManager(c.NodeSocket)
	if c.Interface != "" && !address.InSubnet(addr, c.Interface) {
		return netip.Addr{}
	}
	return addr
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
	c.profile, err = model.Load(name)
	if err != nil {
		return fmt.Errorf("%w: Profile (or %s): %w", ErrInvalid, profileVariable, err)
	}
	return nil
}

func (c *Config) limits() msg.Limits {
	limits := msg.LimitsFor(c.MaxUnexpected)
	limits.Message = c.MaxMessageSize
	limits.KeepMatches = c.InJob // MPI lets no receive write beyond the end of its message.
	if c.provider != nil {
		limits.Offer = true
		limits.Order = c.provider.Order
	}
	if c.profile != nil {
		limits.Eager = c.profile.EagerLimit
	}
	limits.Eager = cmp.Or(c.EagerLimit, limits.Eager)
	return limits
}

func (c *Config) completeMaxUnexpected() error {
	text := strings.TrimSpace(os.Getenv(unexpectedVariable))
	if c.MaxUnexpected == 0 && text != "" {
		var size quantity.Size
		if err := size.Set(text); err != nil {
			return fmt.Errorf("%w: %s is %q and must be a size, such as 256MiB", ErrInvalid, unexpectedVariable, text)
		}
		c.MaxUnexpected = int(size)
	}
	c.MaxUnexpected = cmp.Or(c.MaxUnexpected, msg.DefaultLimits().Unexpected)
	return atLeast("MaxUnexpected", c.MaxUnexpected, 1)
}

// completeEagerLimit leaves the limit zero if the user has given none, since a job's profile comes later.
func (c *Config) completeEagerLimit() error {
	text := strings.TrimSpace(os.Getenv(eagerLimitVariable))
	if c.EagerLimit == 0 && text != "" {
		var size quantity.Size
		err := size.Set(text)
		if err != nil || size > model.MaxEagerLimit {
			return fmt.Errorf("%w: %s is %q and must be a size from 1 to 256KiB, such as 16384 or 64KiB",
				ErrInvalid, eagerLimitVariable, text)
		}
		c.EagerLimit = int(size)
	}
	if c.EagerLimit < 0 || c.EagerLimit > model.MaxEagerLimit {
		return fmt.Errorf("%w: EagerLimit is %d and must be from 1 to %d, or zero for the default",
			ErrInvalid, c.EagerLimit, model.MaxEagerLimit)
	}
	return nil
}

// completeTimeouts sets PeerTimeout and dialTimeout. A time that the user gives counts for both.
func (c *Config) completeTimeouts() (err error) {
	if c.PeerTimeout == 0 {
		c.PeerTimeout, err = parseTimeout(peerTimeoutVariable, os.Getenv(peerTimeoutVariable))
		if err != nil {
			return err
		}
	}
	if c.PeerTimeout != 0 {
		c.PeerTimeout = min(c.PeerTimeout, maxPeerTimeout)
		c.dialTimeout = c.PeerTimeout
		return atLeast("PeerTimeout", c.PeerTimeout, minPeerTimeout)
	}
	c.dialTimeout = defaultPeerTimeout
	c.PeerTimeout = defaultPeerTimeout
	if c.InJob {
		c.PeerTimeout = jobPeerTimeout
	}
	return nil
}

// parseTimeout reads the value of a variable, and returns zero for a blank one.
func parseTimeout(variable, text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, nil
	}
	timeout, err := time.ParseDuration(text)
	_, numberErr := strconv.ParseFloat(text, 64)
	var fault string
	switch {
	case err == nil && timeout >= minPeerTimeout:
		return timeout, nil
	case err == nil && timeout == 0:
		fault = "could mean the default or no limit: unset it for the default, or give a long time such as 1000h"
	case err == nil:
		fault = fmt.Sprintf("must be at least %v", minPeerTimeout)
	case numberErr == nil:
		fault = "has no unit: write a time such as 90s, 15m or 2h"
	default:
		fault = "is not a time such as 90s, 15m or 1h30m: the units are ms, s, m and h, with no space before them"
	}
	return 0, fmt.Errorf("%w: %s is %q, which %s", ErrInvalid, variable, text, fault)
}
