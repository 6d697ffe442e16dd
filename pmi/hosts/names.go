package hosts

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// maxName is the length of the longest DNS name.
const maxName = 253

var errLongName = fmt.Errorf("the name is longer than the limit of %d characters", maxName)

// expand returns the names that a pattern stands for, the last range varying
// fastest.
func expand(pattern string) ([]string, error) {
	if strings.Contains(pattern, ":") {
		name, err := parseIPv6(pattern)
		return []string{name}, err
	}
	parts, count, err := parsePattern(pattern)
	if err != nil {
		return nil, err
	}
	names := make([]string, count)
	chosen := make([]string, len(parts))
	for i := range names {
		rest := i
		for p := len(parts) - 1; p >= 0; p-- {
			chosen[p] = parts[p][rest%len(parts[p])]
			rest /= len(parts[p])
		}
		names[i] = strings.Join(chosen, "")
		if err := checkName(names[i]); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// parsePattern returns the choices for each part of a name, and their product.
func parsePattern(pattern string) (parts [][]string, count int, err error) {
	for count = 1; len(parts) <= 2*maxName; {
		literal, rest, bracketed := strings.Cut(pattern, "[")
		parts = append(parts, []string{literal})
		if !bracketed {
			return parts, count, nil
		}
		ranges, rest, closed := strings.Cut(rest, "]")
		if !closed {
			return nil, 0, errors.New("'[' is not closed: write a range as n[1-4,7]")
		}
		numbers, err := expandRanges(ranges, MaxHosts/count)
		if err != nil {
			return nil, 0, err
		}
		parts = append(parts, numbers)
		count *= len(numbers)
		pattern = rest
	}
	return nil, 0, errLongName
}

// expandRanges turns "08-10,7" into at most limit numbers. As in Slurm, each
// has at least the width of its range's first.
func expandRanges(ranges string, limit int) ([]string, error) {
	var numbers []string
	for span := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(span), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 63)
		last, lastErr := strconv.ParseUint(to, 10, 63)
		switch {
		case firstErr != nil || lastErr != nil || first > last:
			return nil, fmt.Errorf("%.40q is not a number or a rising range: write a range as n[1-4,7]", span)
		case len(from) > maxName:
			return nil, errLongName
		case last-first >= uint64(limit-len(numbers)):
			return nil, errTooManyHosts
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers, nil
}

func parseIPv6(text string) (string, error) {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.Is6() {
		return "", errors.New("not an IPv6 address, and a name takes one colon: write name:slots or [address]:slots")
	}
	if addr.Zone() == "" {
		return text, nil
	}
	return text, checkWord("zone", addr.Zone(), "")
}

func checkName(name string) error {
	if strings.HasPrefix(name, "+") {
		return errors.New("relative hosts are not supported: write the host's name")
	}
	if err := checkWord("name", name, ""); err != nil {
		return err
	}
	// The resolver would take the 4 of "a,4" for the address 0.0.0.4.
	if strings.Trim(name, "0123456789") == "" {
		return errors.New("a number is not a host: write slots as name:slots")
	}
	return nil
}

// checkWord admits only what neither ssh nor a shell gives a meaning to.
func checkWord(what, word, alsoAllowed string) error {
	switch {
	case word == "":
		return fmt.Errorf("the %s is empty: write [user@]name[:slots]", what)
	case len(word) > maxName:
		return errLongName
	case word[0] == '-':
		return fmt.Errorf("the %s starts with '-', which ssh would take for an option: remove it", what)
	}
	for _, c := range word {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && !strings.ContainsRune(".-_"+alsoAllowed, c) {
			return fmt.Errorf("the %s holds %q: use letters, digits, '.', '-' and '_', and commas between hosts", what, c)
		}
	}
	return nil
}
