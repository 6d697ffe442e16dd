package emulator

import (
	"bytes"
	"encoding/binary"
	"testing"
)

// headerSum is the ones' complement sum of an IPv4 header, which a correct update of its checksum keeps.
func headerSum(frame []byte) (sum uint32) {
	for i := ethernetHeader; i < ethernetHeader+ipv4Header; i += 2 {
		sum += uint32(binary.BigEndian.Uint16(frame[i:]))
	}
	return sum % 0xffff
}

func FuzzMarkCE(f *testing.F) {
	for _, start := range []string{"\x08\x00\x45\x02", "\x08\x00\x45\xb9", "\x08\x00\x45\x00", "\x86\xdd\x60\x20", "\x08\x06\x00\x01"} {
		for _, fill := range []byte{0, 0xff} {
			f.Add(append(append(make([]byte, etherTypeAt), start...), bytes.Repeat([]byte{fill}, 40)...))
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if !ecnCapable(frame) {
			return
		}
		marked := bytes.Clone(frame)
		markCE(marked)
		want := bytes.Clone(frame)
		want[ecnAt] |= ecnMask(frame)
		if ecnMask(frame) == ecnMask4 {
			copy(want[checksumAt:], marked[checksumAt:][:2])
			if headerSum(marked) != headerSum(frame) {
				t.Errorf("the checksum of %x is wrong", marked)
			}
		}
		if !bytes.Equal(marked, want) {
			t.Errorf("got %x, want %x", marked, want)
		}
	})
}
