package guest

import (
	"errors"
	"net"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	bridgeName = "guest"
	cardTap    = "tap"
	controlTap = "control"
	controlMAC = "06:01:00:00:00:01"

	// tapQueue holds a device's whole backlog, since an emulated guest may be slow to take it.
	tapQueue = 16384

	// The control network has only these two, and exists only in the lab host.
	controlHost  = "10.78.0.1/30"
	controlGuest = "10.78.0.2/30"
	shellAddr    = "10.78.0.2:514"
)

// cardMAC differs from the host's, which the bridge would keep frames for.
func cardMAC(host *lab.Host) net.HardwareAddr { return append(net.HardwareAddr{6}, host.MAC[1:]...) }

// bridgeCards runs inside the host, once QEMU has made its taps. It takes the host's address
// away, and bridges the host's interface to the card.
func bridgeCards(host *lab.Host) error {
	cable, cableErr := netlink.LinkByName(host.Interface)
	card, cardErr := netlink.LinkByName(cardTap)
	control, controlErr := netlink.LinkByName(controlTap)
	controlAddr, addrErr := netlink.ParseAddr(controlHost)
	if err := errors.Join(cableErr, cardErr, controlErr, addrErr); err != nil {
		return err
	}
	addrs, err := netlink.AddrList(cable, netlink.FAMILY_V4)
	for _, addr := range addrs {
		err = errors.Join(err, netlink.AddrDel(cable, &addr))
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: new(false)}
	bridge.Name = bridgeName
	bridge.Flags = net.FlagUp
	return errors.Join(err,
		netlink.LinkAdd(bridge), netlink.LinkSetMaster(cable, bridge), connect(card, bridge),
		netlink.AddrAdd(control, controlAddr), netlink.LinkSetUp(control))
}

// Plug connects the tap of a card from Config.QEMUArgs to the cable too. It runs inside the host.
func Plug(tap string) error {
	card, cardErr := netlink.LinkByName(tap)
	bridge, bridgeErr := netlink.LinkByName(bridgeName)
	if err := errors.Join(cardErr, bridgeErr); err != nil {
		return err
	}
	return connect(card, bridge)
}

func connect(card, bridge netlink.Link) error {
	return errors.Join(netlink.LinkSetTxQLen(card, tapQueue), netlink.LinkSetMaster(card, bridge), netlink.LinkSetUp(card))
}
