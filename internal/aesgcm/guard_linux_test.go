package aesgcm

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/proto/wire"
)

// guarded returns random bytes, enough for any frame, between two pages that fault when touched.
func guarded(t *testing.T) []byte {
	page := os.Getpagesize()
	size := (frameLen(wire.Bulk, longestBody)/page + 1) * page
	mapping, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(mapping) })
	usable := mapping[page : page+size]
	if err := unix.Mprotect(usable, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	copy(usable, randomBytes(size))
	return usable
}

func TestNoLengthTouchesAGuardPage(t *testing.T) {
	eachSetAndLane(t, func(t *testing.T, set instructionSet, lane wire.Lane) {
		if set == standard {
			return
		}
		key, oracle := keyOf(t, set, 1), keyOf(t, standard, 1)
		frames, texts := guarded(t), guarded(t)
		for size := range longestBody + 1 {
			n := frameLen(lane, size)
			atStart := Packet{Frame: frames[:n], Plain: texts[:size]}
			atEnd := Packet{Frame: frames[len(frames)-n:], Plain: texts[len(texts)-size:]}
			for _, p := range []Packet{atStart, atEnd} {
				wantRoundTrip(t, key, oracle, lane, p)
				p.Plain = bodyOf(lane, p.Frame)
				wantRoundTrip(t, key, oracle, lane, p)
			}
		}
	})
}
