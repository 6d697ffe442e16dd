package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const barWidth = 50

// histogram sorts the times, and draws them in buckets that double in width.
func histogram(times []time.Duration) string {
	slices.Sort(times)
	var text strings.Builder
	n := len(times)
	fmt.Fprintf(&text, "round trip: median %v, 99%% %v, longest %v\n", times[n/2], times[n*99/100], times[n-1])
	for limit, rest := time.Microsecond, times; len(rest) > 0; limit *= 2 {
		count, _ := slices.BinarySearch(rest, limit)
		rest = rest[count:]
		if len(rest) < n {
			bar := strings.Repeat("#", (count*barWidth+n-1)/n)
			fmt.Fprintf(&text, "< %7d µs %8d %s\n", limit.Microseconds(), count, bar)
		}
	}
	return text.String()
}
