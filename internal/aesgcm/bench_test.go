package aesgcm

import (
	"fmt"
	"testing"

	"github.com/xnic-net/xnic/proto/wire"
)

// BenchmarkPacket reports the time for one packet. The sets take turns at each size.
func BenchmarkPacket(b *testing.B) {
	for _, direction := range []string{"seal", "open"} {
		for _, count := range []int{1, 16} {
			for _, size := range []int{32, 256, 1424, 8944} {
				for _, set := range allSets() {
					name := fmt.Sprintf("%s/batch=%d/size=%d/set=%s", direction, count, size, setNames[set])
					b.Run(name, func(b *testing.B) { benchmark(b, set, direction, count, size) })
				}
			}
		}
	}
}

func benchmark(b *testing.B, set instructionSet, direction string, count, size int) {
	lane := wire.Ordered
	if size > 1024 {
		lane = wire.Bulk
	}
	key := keyOf(b, set, 1)
	batch := make([]Packet, count)
	for i := range batch {
		batch[i] = newPacket(lane, size)
	}
	key.Seal(lane, batch)
	b.SetBytes(int64(size))
	b.ResetTimer()
	for done := 0; done < b.N; done += count {
		if direction == "seal" {
			key.Seal(lane, batch)
		} else if key.Open(lane, batch) != count {
			b.Fatal("an authentic packet was refused")
		}
	}
}
