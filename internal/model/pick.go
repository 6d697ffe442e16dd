package model

import (
	"math/bits"

	"github.com/xnic-net/xnic/proto/coll/plan"
)

const (
	// Sizes are priced in classes, four to an octave, and all beyond the largest as that.
	largestPriced = 1 << 30
	classes       = 4*28 + 4 + 1
)

// A Picker chooses the methods of one group. A pick depends only on the profile, the
// shape, the operation and the size, so ranks that have the same profile pick alike.
type Picker struct {
	profile *Profile
	shape   *plan.Shape
	picks   [plan.Operations][classes]struct {
		method plan.Method
		known  bool
	}
}

// NewPicker prices nothing yet.
func NewPicker(profile *Profile, shape *plan.Shape) *Picker {
	return &Picker{profile: profile, shape: shape}
}

// Pick returns the method with the least price. It allocates only for the first call in a class.
func (p *Picker) Pick(o plan.Operation, size int) plan.Method {
	class, top := classOf(size)
	pick := &p.picks[o][class]
	if !pick.known {
		pick.method = p.cheapest(o, top)
		pick.known = true
	}
	return pick.method
}

func (p *Picker) cheapest(o plan.Operation, size int) plan.Method {
	methods := p.shape.Methods(o)
	pricer := NewPricer(p.profile, p.shape)
	if len(methods) == 1 || pricer == nil {
		return plan.Default(o, p.shape, size)
	}
	best := methods[0]
	least := pricer.Price(o, methods[0], size)
	for _, m := range methods[1:] {
		if price := pricer.Price(o, m, size); price < least {
			best = m
			least = price
		}
	}
	return best
}

// classOf returns the class of a size, and the largest size in that class.
func classOf(size int) (class, top int) {
	if size <= 8 {
		return size, size
	}
	below := min(size, largestPriced) - 1
	shift := bits.Len(uint(below)) - 3
	quarters := below>>shift + 1
	return 4*shift + quarters, quarters << shift
}
