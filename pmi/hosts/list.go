package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// firstEntry matches up to the first comma that is outside brackets.
var firstEntry = regexp.MustCompile(`^(?:[^,[]|\[[^]]*)*`)

// ParseList reads hosts separated by commas. Each is [user@]name[:slots], where
// the name may hold ranges or be an IPv6 address, in brackets if slots follow:
//
//	a,b:4,user@c,n[01-16]:2,r[0-1]n[0-3,7],[fe80::1]:2
//
// A repeated host adds slots to its first mention.
func ParseList(s string) ([]Host, error) {
	var r hostSet
	if err := r.addList(s, Host{}); err != nil {
		return nil, err
	}
	if len(r.hosts) == 0 {
		return nil, errNoHosts
	}
	return r.hosts, nil
}

// addList adds the hosts of a list, with the options of their hostfile line.
func (r *hostSet) addList(list string, options Host) error {
	for list != "" {
		entry := firstEntry.FindString(list)
		list = strings.TrimPrefix(list[len(entry):], ",")
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		if err := r.addEntry(entry, options); err != nil {
			return fmt.Errorf("host %.80q: %w", entry, err)
		}
	}
	return nil
}

func (r *hostSet) addEntry(entry string, h Host) error {
	if at := strings.LastIndexByte(entry, '@'); at >= 0 {
		if err := h.setUser(entry[:at]); err != nil {
			return err
		}
		entry = entry[at+1:]
	}
	pattern, count, counted := cutSlots(entry)
	names, err := expand(pattern)
	if err != nil {
		return err
	}
	if counted {
		if err := setCount(&h.Slots, "the slot count", count, MaxRanks); err != nil {
			return err
		}
	}
	h.Slots = cmp.Or(h.Slots, h.MaxSlots) // as in Open MPI
	for _, name := range names {
		h.Name = name
		if err := r.add(h); err != nil {
			return err
		}
	}
	return nil
}

// cutSlots separates ":N", or Slurm's "*N". The colons of a bare IPv6 address
// are all its own.
func cutSlots(entry string) (pattern, count string, found bool) {
	pattern, count, found = strings.Cut(entry, "*")
	if found {
		return pattern, count, true
	}
	tail := entry[strings.LastIndexByte(entry, ']')+1:]
	if strings.Count(tail, ":") != 1 {
		return entry, "", false
	}
	colon := strings.LastIndexByte(entry, ':')
	return entry[:colon], entry[colon+1:], true
}

func (h *Host) setUser(user string) error {
	if h.User != "" {
		return errors.New("the user is given twice: keep one")
	}
	h.User = user
	// Directory services have users such as name@domain.
	return checkWord("user", user, "@")
}

func setCount(field *int, what, text string, limit int) (err error) {
	if *field != 0 {
		return fmt.Errorf("%s is given twice: keep one", what)
	}
	*field, err = parseCount(what, text, limit)
	return err
}
