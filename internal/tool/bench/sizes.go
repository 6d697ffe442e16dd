package bench

import (
	"fmt"
	"strconv"
	"strings"
)

// maxSize is the largest message that a client may ask a server to make room for.
const maxSize = 256 << 20

// Sizes is a list of message sizes in bytes, and a flag value such as "8,1K,4MiB".
type Sizes []int

var unitShifts = map[string]int{"": 0, "b": 0, "k": 10, "kib": 10, "m": 20, "mib": 20}

// Set replaces the list with the one in text.
func (s *Sizes) Set(text string) error {
	var sizes Sizes
	for field := range strings.SplitSeq(text, ",") {
		field = strings.TrimSpace(field)
		unit := strings.TrimLeft(field, "0123456789")
		n, err := strconv.Atoi(strings.TrimSuffix(field, unit))
		shift, known := unitShifts[strings.ToLower(strings.TrimSpace(unit))]
		if err != nil || !known || n < 1 || n > maxSize>>shift {
			return fmt.Errorf("%q is not a size from 1 B to %s, such as 8, 64K or 1M", field, FormatSize(maxSize))
		}
		sizes = append(sizes, n<<shift)
	}
	*s = sizes
	return nil
}

func (s Sizes) String() string {
	return strings.ReplaceAll(strings.Join(collect(s, FormatSize), ","), " ", "")
}

// Type names the value in help text.
func (Sizes) Type() string { return "sizes" }

// FormatSize prints a size in the largest unit that divides it.
func FormatSize(size int) string {
	switch {
	case size%(1<<20) == 0:
		return fmt.Sprint(size>>20, " MiB")
	case size%(1<<10) == 0:
		return fmt.Sprint(size>>10, " KiB")
	}
	return fmt.Sprint(size, " B")
}
