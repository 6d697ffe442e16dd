package bench

import "slices"

// rotation returns the order of n contenders in a round. It changes from one round to
// the next, so that drift in the machine favours none.
func rotation(round, n int) []int {
	turns := make([]int, n)
	for i := range turns {
		turns[i] = (round + i) % n
	}
	return turns
}

// column returns one figure of each round.
func column[Round any](rounds []Round, figure func(Round) float64) []float64 {
	values := make([]float64, len(rounds))
	for i, r := range rounds {
		values[i] = figure(r)
	}
	return values
}

// median is 0 if any value is. The rounds that lack a figure are the slow ones,
// and leaving them out would flatter.
func median(values []float64) float64 {
	if slices.Contains(values, 0) {
		return 0
	}
	return middle(values)
}

// middle is the median of figures for which 0 is a value like any other.
func middle(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}
