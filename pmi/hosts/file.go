package hosts

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 16 << 20

var (
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	comment  = regexp.MustCompile(`#.*|//.*|/\*(?s:.*?)(?:\*/|\z)`)
	padding  = regexp.MustCompile(` ?([=,]) ?`)
)

// ParseFile reads a hostfile in the form of Hydra, Open MPI or SLURM_HOSTFILE.
// A line holds a list as for ParseList, then options such as slots=4. Errors
// begin with name and the line's number.
func ParseFile(name string, r io.Reader) ([]Host, error) {
	return parseLines(name, r, (*hostSet).addLine)
}

// ReadFile is ParseFile for the file at path.
func ReadFile(path string) ([]Host, error) {
	return readLines(path, (*hostSet).addLine)
}

// A lineParser adds the hosts of one line, from which the comments are gone.
type lineParser func(all *hostSet, line string) error

func readLines(path string, parse lineParser) ([]Host, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseLines(path, file, parse)
}

func parseLines(name string, r io.Reader, parse lineParser) ([]Host, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	data, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB: check that it is a hostfile", name, maxFileBytes>>20)
	}
	var all hostSet
	number := 0
	for line := range strings.Lines(comment.ReplaceAllStringFunc(newlines.Replace(string(data)), blankComment)) {
		number++
		if strings.Contains(line, "/*") {
			return nil, fmt.Errorf("%s:%d: the comment is not closed: end it with */", name, number)
		}
		if err := parse(&all, line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	if len(all.hosts) == 0 {
		return nil, fmt.Errorf("%s: %w", name, errNoHosts)
	}
	return all.hosts, nil
}

// blankComment keeps a comment's newlines, so that lines keep their numbers. It
// keeps the opening of an unclosed one, for parseLines to report.
func blankComment(text string) string {
	if body, block := strings.CutPrefix(text, "/*"); block && !strings.HasSuffix(body, "*/") {
		return "/*"
	}
	return " " + strings.Repeat("\n", strings.Count(text, "\n"))
}

func (r *hostSet) addLine(line string) error {
	words := strings.Fields(padding.ReplaceAllString(strings.Join(strings.Fields(line), " "), "$1"))
	if len(words) == 0 {
		return nil
	}
	if strings.Contains(words[0], "=") {
		return fmt.Errorf("%.80q is not a host: begin the line with a host, and put a space before each option", words[0])
	}
	var options Host
	for _, word := range words[1:] {
		if err := options.setOption(word); err != nil {
			return err
		}
	}
	return r.addList(words[0], options)
}

// setOption refuses what it cannot honour: a job must not run otherwise than
// its hostfile says.
func (h *Host) setOption(word string) error {
	key, value, isOption := strings.Cut(word, "=")
	if !isOption {
		return fmt.Errorf("unexpected %.40q: write one host on a line, as name, name:4 or name slots=4", word)
	}
	switch strings.ReplaceAll(strings.ToLower(key), "-", "_") {
	case "slots", "cpu", "count":
		return setCount(&h.Slots, key, value, MaxRanks)
	case "max_slots", "slots_max", "max_cpu", "cpu_max", "max_count", "count_max":
		return setCount(&h.MaxSlots, key, value, MaxRanks)
	case "port":
		return setCount(&h.Port, key, value, math.MaxUint16)
	case "user", "username", "user_name":
		return h.setUser(value)
	case "binding":
		return errors.New("binding= is not supported for single hosts: remove it, and use --bind core for the whole job")
	case "ifhn":
		return errors.New("ifhn= is not supported: remove it, and name the interface with XNIC_IFACE")
	}
	return fmt.Errorf("unknown option %.40q: use slots, max_slots, user or port", key)
}
