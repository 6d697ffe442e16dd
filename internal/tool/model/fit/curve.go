package fit

import (
	"math"
	"sort"

	"github.com/xnic-net/xnic/internal/model"
)

const (
	// A line goes through any two points, so it takes a third to show a piece.
	minPoints = 3
	// A point counts for at most worstError, so that an outlier does not move a line. A further piece
	// must lessen the sum of the relative errors by pieceCost.
	worstError = 0.5
	pieceCost  = 0.1
)

// A point is a measured time, in nanoseconds.
type point struct {
	size int
	time float64
}

// curveThrough fits straight pieces to points in order of size. Dynamic programming finds
// the number of pieces and their ends, so no knee is assumed.
func curveThrough(points []point) model.Curve {
	type prefix struct {
		cost  float64
		curve model.Curve
	}
	best := make([]prefix, len(points)+1)
	for end := 1; end <= len(points); end++ {
		best[end].cost = math.Inf(1)
		for start := 0; start+minPoints <= end; start++ {
			from := 0
			if start > 0 {
				from = points[start-1].size + 1
			}
			piece, cost := lineThrough(points[start:end], from, end == len(points))
			cost += best[start].cost + pieceCost
			if cost < best[end].cost {
				before := best[start].curve
				if start > 0 {
					piece = takingOver(before[len(before)-1], piece, points[start].size)
				}
				best[end] = prefix{cost: cost, curve: append(before[:len(before):len(before)], piece)}
			}
		}
	}
	return best[len(points)].curve
}

// takingOver starts a piece where it rises above the one before, or at its first point.
// Nothing was measured between the two, so there is no evidence for a dip there.
func takingOver(before, next model.Piece, first int) model.Piece {
	from := next.From + sort.Search(first-next.From, func(i int) bool { return next.At(next.From+i) >= before.At(next.From+i) })
	return model.Piece{From: from, Time: rounded(next.At(from)), PerByte: next.PerByte}
}

// lineThrough returns the line with the least sum of relative errors, and that sum. It tries
// those through two points, and the level and the proportional one through each. The last
// piece of a curve must rise, since it stands for all longer messages.
func lineThrough(points []point, from int, last bool) (best model.Piece, least float64) {
	least = math.Inf(1)
	try := func(through point, slope float64) {
		piece := model.Piece{From: from, Time: rounded(through.time - slope*float64(through.size-from)), PerByte: rounded(slope)}
		if piece.Time < 0 || slope < 0 || last && slope == 0 {
			return
		}
		sum := 0.0
		for _, p := range points {
			sum += min(math.Abs(piece.At(p.size)/p.time-1), worstError)
		}
		if sum < least {
			best = piece
			least = sum
		}
	}
	for i, a := range points {
		try(a, 0)
		try(a, a.time/float64(a.size))
		for _, b := range points[:i] {
			try(a, (a.time-b.time)/float64(a.size-b.size))
		}
	}
	return best, least
}

// rounded drops the digits that would only clutter a file.
func rounded(ns float64) float64 {
	if ns > 100 {
		return math.Round(ns)
	}
	return math.Round(ns*1e5) / 1e5
}
