package ring

import (
	"encoding/binary"
	"math"
	"runtime"
	"testing"

	"pgregory.net/rapid"
)

// entry is wider than a word, so that a slot read too early shows as torn.
type entry struct{ value, complement uint64 }

func layoutOf(size uint32) Layout {
	return Layout{Producer: 0, Consumer: 64, Flags: 128, Slots: 192, Size: size}
}

// newRing returns an empty ring whose indices stand at start.
func newRing(t rapid.TB, size, start uint32) (*Producer[entry], *Consumer[entry], []byte) {
	layout := layoutOf(size)
	mem := make([]byte, Bytes[entry](layout))
	binary.NativeEndian.PutUint32(mem[layout.Producer:], start)
	binary.NativeEndian.PutUint32(mem[layout.Consumer:], start)
	p, err := NewProducer[entry](mem, layout)
	if err != nil {
		t.Fatal(err)
	}
	c, err := NewConsumer[entry](mem, layout)
	if err != nil {
		t.Fatal(err)
	}
	return &p, &c, mem
}

func TestFullAndEmptyAcrossTheWrap(t *testing.T) {
	p, c, _ := newRing(t, 4, math.MaxUint32-5)
	for lap := range uint64(4) {
		for i := range uint64(4) {
			p.Reserve().value = 4*lap + i
		}
		if p.Reserve() != nil || c.Next() != nil {
			t.Fatalf("lap %d: a fifth slot was reserved, or an unpublished one read", lap)
		}
		p.Publish()
		for i := range uint64(4) {
			if got := c.Next().value; got != 4*lap+i {
				t.Fatalf("read %d, want %d", got, 4*lap+i)
			}
		}
		if c.Next() != nil || p.Reserve() != nil {
			t.Fatalf("lap %d: a fifth slot was read, or an unreleased one reserved", lap)
		}
		c.Release()
	}
}

func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := 1 << rapid.IntRange(0, 3).Draw(t, "log2 size")
		p, c, _ := newRing(t, uint32(size), -rapid.Uint32Range(0, 10).Draw(t, "slots before the wrap"))
		var reserved, published, read, released int
		t.Repeat(map[string]func(*rapid.T){
			"reserve": func(t *rapid.T) {
				slot := p.Reserve()
				if full := reserved-released == size; full != (slot == nil) {
					t.Fatalf("Reserve gave %v with %d slots in use", slot, reserved-released)
				} else if !full {
					slot.value = uint64(reserved)
					reserved++
				}
			},
			"next": func(t *rapid.T) {
				slot := c.Next()
				if empty := read == published; empty != (slot == nil) || !empty && slot.value != uint64(read) {
					t.Fatalf("Next gave %v after %d of %d", slot, read, published)
				} else if !empty {
					read++
				}
			},
			"publish": func(*rapid.T) { p.Publish(); published = reserved },
			"release": func(*rapid.T) { c.Release(); released = read },
			"": func(t *rapid.T) {
				got := [...]int{p.Unpublished(), p.Unconsumed(), c.Unreleased()}
				if want := [...]int{reserved - published, published - released, read - released}; got != want {
					t.Fatalf("unpublished, unconsumed and unreleased are %v, want %v", got, want)
				}
			},
		})
	})
}

// The race detector checks here that the indices order all access to the slots.
func TestConcurrentEnds(t *testing.T) {
	const total = 200_000
	p, c, _ := newRing(t, 64, math.MaxUint32-total/2)
	go func() {
		for i := uint64(0); i < total; {
			slot := p.Reserve()
			if slot == nil {
				p.Publish()
				runtime.Gosched()
				continue
			}
			*slot = entry{i, ^i}
			if i++; i%7 == 0 {
				p.Publish()
			}
		}
		p.Publish()
	}()
	wrong := 0
	for i := uint64(0); i < total; {
		slot := c.Next()
		if slot == nil {
			c.Release()
			runtime.Gosched()
			continue
		}
		if *slot != (entry{i, ^i}) {
			wrong++
		}
		if i++; i%5 == 0 {
			c.Release()
		}
	}
	if wrong != 0 {
		t.Errorf("%d slots were torn or out of order", wrong)
	}
}

func TestFlags(t *testing.T) {
	p, c, mem := newRing(t, 1, 0)
	binary.NativeEndian.PutUint32(mem[layoutOf(1).Flags:], 5)
	if p.Flags() != 5 || c.Flags() != 5 {
		t.Errorf("the flags read %d and %d, want 5", p.Flags(), c.Flags())
	}
}

func TestBadLayouts(t *testing.T) {
	mem := make([]byte, Bytes[entry](layoutOf(4)))
	for name, layout := range map[string]Layout{
		"no slots":           layoutOf(0),
		"not a power of two": layoutOf(3),
		"too many slots":     layoutOf(8),
		"index outside":      {Producer: math.MaxUint64 - 3, Slots: 192, Size: 4},
		"misaligned index":   {Consumer: 2, Slots: 192, Size: 4},
		"misaligned slots":   {Slots: 190, Size: 4},
	} {
		_, producerErr := NewProducer[entry](mem, layout)
		_, consumerErr := NewConsumer[entry](mem, layout)
		if producerErr == nil || consumerErr == nil {
			t.Errorf("%s: got %v and %v, want errors", name, producerErr, consumerErr)
		}
	}
}
