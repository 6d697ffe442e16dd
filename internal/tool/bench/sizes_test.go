package bench

import (
	"slices"
	"testing"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]Sizes{
		"8":                {8},
		"1B, 2k,3 KiB,4M":  {1, 2 << 10, 3 << 10, 4 << 20},
		"256MiB":           {maxSize},
		"257M":             nil,
		"":                 nil,
		"0":                nil,
		"-1":               nil,
		"8,":               nil,
		"1.5K":             nil,
		"1KB":              nil,
		"17592186044417M":  nil, // wraps round to 1 MiB
		"1000000000000000": nil,
	} {
		var got Sizes
		if err := got.Set(text); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func FuzzSizes(f *testing.F) {
	f.Add("8,1500,64K,1MiB")
	f.Fuzz(func(t *testing.T, text string) {
		var sizes, again Sizes
		if sizes.Set(text) != nil {
			return
		}
		if slices.Min(sizes) < 1 || slices.Max(sizes) > maxSize {
			t.Fatalf("%q gave %d", text, []int(sizes))
		}
		if err := again.Set(sizes.String()); err != nil || !slices.Equal(sizes, again) {
			t.Fatalf("%v came back as %v, %v", sizes, again, err)
		}
	})
}
