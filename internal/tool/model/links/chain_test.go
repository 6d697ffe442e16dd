package links_test

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/quantity"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/internal/tool/model/links"
)

const headers = 14 + 20 + 8 // Ethernet, IPv4 and UDP, which tbf counts

// A chain is a path made of lab hosts, each of which sends to the next through a tbf.
type chain struct {
	*testing.T
	path     links.Path
	hosts    []*lab.Host
	from, to *net.UDPConn
}

// An arrival has the times at which a packet was sent and at which the kernel received it.
type arrival struct{ sent, received time.Time }

func newChain(t *testing.T, p links.Path) *chain {
	c := &chain{T: t, path: p, hosts: labtest.New(t, lab.Config{Hosts: len(p.Links) + 1}).Hosts}
	last := c.hosts[len(p.Links)]
	for i, h := range c.hosts[:len(p.Links)] {
		check(t, h.Forward())
		check(t, h.Netlink().NeighAdd(&netlink.Neigh{
			LinkIndex: c.link(i).Attrs().Index, State: netlink.NUD_PERMANENT, IP: last.Addr.AsSlice(), HardwareAddr: c.hosts[i+1].MAC,
		}))
	}
	c.from = c.listen(c.hosts[0])
	c.to = c.listen(last)
	return c
}

func (c *chain) link(i int) netlink.Link {
	link, err := c.hosts[i].Netlink().LinkByName(c.hosts[i].Interface)
	check(c.T, err)
	return link
}

func (c *chain) listen(h *lab.Host) (conn *net.UDPConn) {
	labtest.Do(c, h, func() (err error) {
		conn, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(h.Addr, 0)))
		return err
	})
	c.Cleanup(func() { conn.Close() })
	raw, err := conn.SyscallConn()
	check(c.T, err)
	check(c.T, raw.Control(func(fd uintptr) {
		for option, value := range map[int]int{unix.SO_TIMESTAMPNS: 1, unix.SO_RCVBUFFORCE: 4 << 20, unix.SO_SNDBUFFORCE: 4 << 20} {
			err = errors.Join(err, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, option, value))
		}
	}))
	check(c.T, err)
	return conn
}

// shape gives each link a buffer, and a bucket of one packet. Such a tbf lets a packet
// go when a real link would start to send it, so that packet takes no room in its queue.
func (c *chain) shape(buffers []quantity.Size) {
	for i, l := range c.path.Links {
		rate := uint64(l.Rate / 8)
		check(c.T, c.hosts[i].Netlink().QdiscReplace(&netlink.Tbf{
			QdiscAttrs: netlink.QdiscAttrs{LinkIndex: c.link(i).Attrs().Index, Parent: netlink.HANDLE_ROOT},
			Rate:       rate,
			Limit:      uint32(buffers[i] - c.path.Packet),
			Buffer:     netlink.Xmittime(rate, uint32(c.path.Packet)+1),
		}))
	}
}

func (c *chain) dropped() (packets int) {
	for i := range c.path.Links {
		qdiscs, err := c.hosts[i].Netlink().QdiscList(c.link(i))
		check(c.T, err)
		packets += int(qdiscs[0].Attrs().Statistics.Queue.Drops)
	}
	return packets
}

// carry sends a packet after each gap, and waits until each has arrived or a tbf has
// counted it as dropped.
func (c *chain) carry(gaps []time.Duration) (arrivals []arrival) {
	before := c.dropped()
	sent := make(chan error, 1)
	go func() { sent <- c.send(gaps) }()
	packet := make([]byte, int(c.path.Packet))
	control := make([]byte, 64)
	for deadline := time.Now().Add(time.Minute); len(arrivals) < len(gaps); {
		check(c.T, c.to.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
		_, n, _, _, err := c.to.ReadMsgUDP(packet, control)
		if errors.Is(err, os.ErrDeadlineExceeded) && time.Now().Before(deadline) {
			if len(arrivals)+c.dropped()-before == len(gaps) {
				break
			}
			continue
		}
		check(c.T, err)
		var stamp unix.Timespec
		_, err = binary.Decode(control[unix.CmsgLen(0):n], binary.NativeEndian, &stamp)
		check(c.T, err)
		arrivals = append(arrivals, arrival{time.Unix(0, int64(binary.NativeEndian.Uint64(packet))), time.Unix(stamp.Unix())})
	}
	check(c.T, <-sent)
	return arrivals
}

// send keeps to its times on a busy machine by a thread of high priority, which ends with it.
func (c *chain) send(gaps []time.Duration) error {
	runtime.LockOSThread()
	if err := unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), -20); err != nil {
		c.Log("the sender keeps its usual priority:", err)
	}
	packet := make([]byte, int(c.path.Packet)-headers)
	due := time.Now()
	for _, gap := range gaps {
		for due = due.Add(gap); time.Until(due) > 0; {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(time.Until(due)))), nil) // Go's timers are too coarse.
		}
		binary.NativeEndian.PutUint64(packet, uint64(time.Now().UnixNano()))
		if _, err := c.from.WriteTo(packet, c.to.LocalAddr()); err != nil {
			return err
		}
	}
	return nil
}
