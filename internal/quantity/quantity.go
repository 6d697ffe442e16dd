// Package quantity reads and prints rates, times, sizes and loads as people write them.
// Its types serve as command-line flags, and are plain numbers in JSON.
package quantity

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// The limits keep every product and quotient of quantities finite.
const (
	maxRate, maxSize = 1e15, 1 << 40
	minTime, maxTime = 1e-12, 1e6
	minShare         = 1e-9
)

const number = `(\d+\.?\d*|\.\d+) ?`

// A rate must name bits and a size must not, so that neither is ever off by eight.
var (
	rateSyntax  = regexp.MustCompile(`^` + number + `((?i:[kmgtp])?)(?:(?i:bit(?:/s)?)|bps|b/s)$`)
	sizeSyntax  = regexp.MustCompile(`^` + number + `(?:((?i:[kmgt]))(i?B|)|B?)$`)
	timeSyntax  = regexp.MustCompile(`^` + number + `([pnuµμm]?)s$`)
	shareSyntax = regexp.MustCompile(`^` + number + `%$`)
	microSigns  = strings.NewReplacer("u", "µ", "μ", "µ")
)

// A Rate is in bits a second.
type Rate float64

// Set reads a rate such as 10Gbit, 2.5 Gbit/s or 100Mbps.
func (r *Rate) Set(text string) error {
	if m := rateSyntax.FindStringSubmatch(text); m != nil {
		if bits, _, err := humanize.ParseSI(m[1] + strings.ReplaceAll(strings.ToUpper(m[2]), "K", "k")); err == nil &&
			bits >= 1 && bits <= maxRate {
			*r = Rate(bits)
			return nil
		}
	}
	return fmt.Errorf("%q is not a rate from 1bit to 1Pbit, such as 10Gbit", text)
}

func (r Rate) String() string { return withPrefix(float64(r), "bit/s") }

// Type names the flag's value in help.
func (Rate) Type() string { return "rate" }

// A Time is in seconds. A time.Duration is too coarse for the flits of a fast link.
type Time float64

// Set reads a time such as 5us or 1.5 ms.
func (t *Time) Set(text string) error {
	if text == "0" {
		text = "0s"
	}
	if m := timeSyntax.FindStringSubmatch(text); m != nil {
		if s, _, err := humanize.ParseSI(m[1] + microSigns.Replace(m[2])); err == nil && (s == 0 || s >= minTime && s <= maxTime) {
			*t = Time(s)
			return nil
		}
	}
	return fmt.Errorf("%q is not a time of 0 or from 1ps to 1000000s, such as 5us", text)
}

func (t Time) String() string { return withPrefix(float64(t), "s") }

// Type names the flag's value in help.
func (Time) Type() string { return "time" }

// A Size is in bytes.
type Size float64

// Set reads a size such as 1500, 64KiB or 1MB. As elsewhere in xnic, 64K is 64KiB.
func (s *Size) Set(text string) error {
	if m := sizeSyntax.FindStringSubmatch(text); m != nil {
		if m[2] != "" && m[3] == "" {
			m[3] = "iB"
		}
		if bytes, err := humanize.ParseBytes(m[1] + m[2] + m[3]); err == nil && bytes >= 1 && bytes <= maxSize {
			*s = Size(bytes)
			return nil
		}
	}
	return fmt.Errorf("%q is not a size from 1B to 1TiB, such as 1500 or 64KiB", text)
}

func (s Size) String() string {
	if s < 16<<10 {
		return fmt.Sprintf("%.0f B", float64(s))
	}
	return humanize.IBytesN(uint64(s), 4)
}

// Type names the flag's value in help.
func (Size) Type() string { return "size" }

// At is how long the bytes take to send.
func (s Size) At(r Rate) Time { return Time(8 * float64(s) / float64(r)) }

// A Load is a rate, or a share of the rate at which a network saturates.
type Load struct {
	Rate  Rate
	Share float64
}

// Of gives the load as a rate.
func (l Load) Of(saturation Rate) Rate { return l.Rate + Rate(l.Share)*saturation }

// A LoadRow is the mean latency at one load.
type LoadRow struct {
	Offered Rate `json:"offered_bits_per_second"`
	Latency Time `json:"latency_seconds"`
}

// Loads is a list of loads.
type Loads []Load

// Set adds loads such as 50%,2Gbit.
func (l *Loads) Set(text string) error {
	for field := range strings.SplitSeq(text, ",") {
		field = strings.TrimSpace(field)
		var load Load
		if m := shareSyntax.FindStringSubmatch(field); m != nil {
			percent, _ := strconv.ParseFloat(m[1], 64) // Too many digits give infinity, which no model takes.
			load.Share = percent / 100
		}
		if load.Share < minShare && load.Rate.Set(field) != nil {
			return fmt.Errorf("%q is not a load above zero, such as 50%% or 2Gbit", field)
		}
		*l = append(*l, load)
	}
	return nil
}

func (l Loads) String() string {
	fields := make([]string, len(l))
	for i, load := range l {
		fields[i] = load.Rate.String()
		if load.Rate == 0 {
			fields[i] = Percent(load.Share)
		}
	}
	return strings.Join(fields, ",")
}

// Type names the flag's value in help.
func (Loads) Type() string { return "loads" }

// Percent prints a share.
func Percent(share float64) string { return fmt.Sprintf("%.4g%%", 100*share) }

func withPrefix(value float64, unit string) string {
	// Rounding comes first, so that 999.99 µs is 1 ms.
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.4g", value), 64)
	scaled, prefix := humanize.ComputeSI(rounded * (1 + 1e-9))
	return fmt.Sprintf("%.4g %s%s", scaled, prefix, unit)
}
