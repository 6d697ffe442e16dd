package xdp

import (
	"errors"
	"fmt"
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/ring"
)

// ringSize gives every ring a slot for every chunk. A chunk is in one ring at a
// time, so no ring is ever full: Reserve cannot fail, and the kernel never stops
// for want of a slot.
func (u *umem) ringSize() uint32 { return 1 << bits.Len(uint(len(u.owners)-1)) }

// rings holds our ends of the four rings.
type rings struct {
	rx         ring.Consumer[unix.XDPDesc]
	fill       ring.Producer[uint64]
	tx         ring.Producer[unix.XDPDesc]
	completion ring.Consumer[uint64]
	mappings   [][]byte
	slots      uint32 // of each
}

func createRings(fd, size int) error {
	for _, option := range []int{unix.XDP_RX_RING, unix.XDP_UMEM_FILL_RING, unix.XDP_TX_RING, unix.XDP_UMEM_COMPLETION_RING} {
		if err := unix.SetsockoptInt(fd, unix.SOL_XDP, option, size); err != nil {
			return fmt.Errorf("xdp: create a ring: %w", err)
		}
	}
	return nil
}

func (r *rings) mmap(fd int, slots uint32) error {
	r.slots = slots
	if err := createRings(fd, int(slots)); err != nil {
		return err
	}
	var at unix.XDPMmapOffsets
	if err := getOption(fd, unix.XDP_MMAP_OFFSETS, &at); err != nil {
		return fmt.Errorf("xdp: locate the rings: %w", err)
	}
	return errors.Join(
		mapRing[unix.XDPDesc](r, &r.rx, ring.NewConsumer[unix.XDPDesc], fd, unix.XDP_PGOFF_RX_RING, at.Rx),
		mapRing[uint64](r, &r.fill, ring.NewProducer[uint64], fd, unix.XDP_UMEM_PGOFF_FILL_RING, at.Fr),
		mapRing[unix.XDPDesc](r, &r.tx, ring.NewProducer[unix.XDPDesc], fd, unix.XDP_PGOFF_TX_RING, at.Tx),
		mapRing[uint64](r, &r.completion, ring.NewConsumer[uint64], fd, unix.XDP_UMEM_PGOFF_COMPLETION_RING, at.Cr),
	)
}

// mapRing maps the ring of Slot at page, and stores our end of it in end.
func mapRing[Slot, End any](r *rings, end *End, newEnd func([]byte, ring.Layout) (End, error), fd int, page int64, at unix.XDPRingOffset) error {
	layout := ring.Layout{Producer: at.Producer, Consumer: at.Consumer, Flags: at.Flags, Slots: at.Desc, Size: r.slots}
	mem, err := unix.Mmap(fd, page, ring.Bytes[Slot](layout), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return fmt.Errorf("xdp: map a ring: %w", err)
	}
	r.mappings = append(r.mappings, mem)
	*end, err = newEnd(mem, layout)
	return err
}

func (r *rings) unmap() (err error) {
	for _, mem := range r.mappings {
		err = errors.Join(err, unix.Munmap(mem))
	}
	*r = rings{}
	return err
}

func needsWakeup(flags uint32) bool { return flags&unix.XDP_RING_NEED_WAKEUP != 0 }
