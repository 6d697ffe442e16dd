package linecopy

import (
	"bytes"
	"testing"
)

// The target moves through a whole page, so it takes every position relative to the source.
func TestCopyAgreesWithTheBuiltIn(t *testing.T) {
	const page = 4096
	from := make([]byte, minBytes+200)
	for i := range from {
		from[i] = byte(i%251 + 1)
	}
	got := make([]byte, page+2*len(from))
	want := make([]byte, len(got))
	for start := range page {
		source := from[start%7:][:minBytes-1+start%131]
		for _, room := range []int{0, len(source) - 1, len(source), len(source) + 1} {
			clear(got)
			clear(want)
			wantLen := copy(want[start:][:room], source)
			gotLen := Copy(got[start:][:room], source)
			if gotLen != wantLen || !bytes.Equal(got, want) {
				t.Fatalf("%d bytes into %d at offset %d: copied %d, or the wrong ones", len(source), room, start, gotLen)
			}
		}
	}
}
