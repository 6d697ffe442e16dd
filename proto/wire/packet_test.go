package wire

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// unhex decodes golden bytes, whose fields are set apart by spaces.
func unhex(s string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

func wantBytes(t testing.TB, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Errorf("encoded as\n%x, want\n%x", got, want)
	}
}

var goldenHeaders = map[string]Header{
	"01 04030201 f0ffffff": {Lane: Ordered, Conn: 0x01020304, Number: 0xfffffff0},
	"11 04030201 07000000": {Lane: Ordered, AckNow: true, Conn: 0x01020304, Number: 7},
	"81 04030201 07000000": {Lane: Ordered, OtherPort: true, Conn: 0x01020304, Number: 7},
	"02 04030201 07000000 0900000001000000 0010000002000000": {
		Lane: Bulk, Conn: 0x01020304, Number: 7, Transfer: 1<<32 | 9, Offset: 2<<32 | 4096,
	},
}

func encodeHeader(h *Header) []byte {
	b := make([]byte, h.Len())
	h.Put(b)
	return b
}

func TestGoldenHeaders(t *testing.T) {
	for text, want := range goldenHeaders {
		golden := unhex(text)
		wantBytes(t, encodeHeader(&want), golden)
		got := Header{Transfer: 1, Offset: 1}
		if !got.Parse(golden) || got != want {
			t.Errorf("%s parses as %+v, want %+v", text, got, want)
		}
		for n := range golden {
			if got.Parse(golden[:n]) {
				t.Errorf("the first %d bytes of %s parse", n, text)
			}
		}
	}
}

func TestKindOf(t *testing.T) {
	for first, want := range map[string]Kind{
		"": KindInvalid, "00": KindInvalid, "09": KindOrdered, "41": KindOrdered, "81": KindOrdered,
		"01": KindOrdered, "11": KindOrdered, "02": KindBulk, "32": KindBulk,
		"03": KindHello, "04": KindWelcome, "05": KindRefusal, "06": KindReset,
	} {
		if got := KindOf(unhex(first)); got != want {
			t.Errorf("a first byte of %q is of kind %d, want %d", first, got, want)
		}
	}
}

func TestExpandRestoresANearbyNumber(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		near := rapid.Uint64Range(1, 1<<30).Draw(t, "wraps")<<32 + uint64(rapid.Int32().Draw(t, "from the wrap"))
		number := near + uint64(rapid.Int32().Draw(t, "distance"))
		if got := Expand(uint32(number), near); got != number {
			t.Fatalf("%#x near %#x expands to %#x", number, near, got)
		}
	})
}

func FuzzHeader(f *testing.F) {
	for text := range goldenHeaders {
		f.Add(unhex(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var h Header
		if h.Parse(b) {
			again := encodeHeader(&h)
			again[0] |= b[0] & FlagViaKernel
			wantBytes(t, again, b[:h.Len()])
		}
	})
}
