package bench

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// An absence is the error of a contender that cannot run on this machine. It gives the reason.
type absence string

func (a absence) Error() string { return string(a) }

const needsOwnCPU absence = "it never yields a CPU, so each end needs its own"

// alternate runs every contender once in each round, and returns the results by contender and
// then by round. The order rotates between rounds, so that drift in the machine favours no one.
// A contender that reports an absence has no results, and h.absent keeps the reason.
func alternate[C, R any](h *Harness, contenders []C, run func(C) (R, error)) ([][]R, error) {
	results := make([][]R, len(contenders))
	for round := range h.Rounds {
		h.round = round
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			name := Contender(fmt.Sprint(contenders[i]))
			if h.absent[name] != "" {
				continue
			}
			fmt.Fprintf(h.Progress, "round %d of %d: %s\n", round+1, h.Rounds, name)
			result, err := run(contenders[i])
			if why, ok := errors.AsType[absence](err); ok {
				fmt.Fprintf(h.Progress, "%s cannot run: %s\n", name, why)
				h.absent[name] = string(why)
				continue
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			results[i] = append(results[i], result)
		}
	}
	return results, nil
}

// summarize reduces the results of the rounds to one, field by field and element by element.
//
//   - A float64 is a figure, and becomes the median. A figure tagged omitzero is zero if any round
//     lacks it, because those rounds are the slow ones, and omitting them would improve the result.
//   - A uint64 is a counter, and becomes the sum.
//   - The tags rounds:"sum" and rounds:"max" select those operations instead.
//   - Any other field is a label, and keeps its value from the first round.
func summarize[R any](rounds []R) (summary R) {
	if len(rounds) > 0 {
		values := collect(rounds, func(r R) reflect.Value { return reflect.ValueOf(r) })
		reduce(reflect.ValueOf(&summary).Elem(), "", values)
	}
	return summary
}

func reduce(out reflect.Value, tag reflect.StructTag, rounds []reflect.Value) {
	operation := tag.Get("rounds")
	switch {
	case out.Kind() == reflect.Struct:
		for i := range out.NumField() {
			reduce(out.Field(i), out.Type().Field(i).Tag, collect(rounds, func(r reflect.Value) reflect.Value { return r.Field(i) }))
		}
	case out.Kind() == reflect.Slice:
		out.Set(reflect.MakeSlice(out.Type(), rounds[0].Len(), rounds[0].Len()))
		for i := range out.Len() {
			reduce(out.Index(i), tag, collect(rounds, func(r reflect.Value) reflect.Value { return r.Index(i) }))
		}
	case out.CanUint():
		out.SetUint(sum(collect(rounds, reflect.Value.Uint)))
	case operation == "sum":
		out.SetInt(sum(collect(rounds, reflect.Value.Int)))
	case operation == "max" && out.CanInt():
		out.SetInt(slices.Max(collect(rounds, reflect.Value.Int)))
	case operation == "max":
		out.SetFloat(slices.Max(collect(rounds, reflect.Value.Float)))
	case out.CanFloat():
		optional := strings.HasSuffix(tag.Get("json"), "omitzero")
		if !optional || !slices.ContainsFunc(rounds, reflect.Value.IsZero) {
			out.SetFloat(median(collect(rounds, reflect.Value.Float)))
		}
	default:
		out.Set(rounds[0])
	}
}

// collect returns f of each item.
func collect[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

func sum[N int64 | uint64 | float64](values []N) (total N) {
	for _, v := range values {
		total += v
	}
	return total
}

// median sorts values in place.
func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}
