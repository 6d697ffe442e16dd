package bpf

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
)

const (
	// layoutVersion covers the maps of steer.c and the way they are handed over.
	layoutVersion = 5

	// A holder listens on an abstract Unix socket, which belongs to the network
	// namespace and goes with its process. The name ends in a random word, so nobody
	// can take it first. Every version must keep this form.
	holderPrefix = "@xnic/bpf/"
	holderFormat = holderPrefix + "%d/%d/%d/%s"
)

// A holder is a socket that claims to serve the program. Anybody can make the claim.
type holder struct {
	version, ifindex, pid int
	word                  string
}

func newHolder(ifindex int) holder {
	return holder{version: layoutVersion, ifindex: ifindex, pid: os.Getpid(), word: rand.Text()}
}

func (h holder) name() string {
	return fmt.Sprintf(holderFormat, h.version, h.ifindex, h.pid, h.word)
}

// Holders returns how many processes say that they share a program on an interface
// of the calling thread's network namespace. It needs no privileges, only /proc.
func Holders(ifindex int) int {
	holders, _ := findHolders(ifindex)
	pids := map[int]bool{}
	for _, h := range holders {
		pids[h.pid] = true
	}
	return len(pids)
}

func findHolders(ifindex int) ([]holder, error) {
	table, err := os.ReadFile("/proc/thread-self/net/unix")
	if err != nil {
		return nil, fmt.Errorf("look for the processes that hold its program: %w; mount /proc", err)
	}
	return parseHolders(string(table), ifindex), nil
}

func parseHolders(table string, ifindex int) (holders []holder) {
	const atFlags, atName, listening = 3, 7, "00010000"
	for line := range strings.Lines(table) {
		if !strings.Contains(line, holderPrefix) {
			continue
		}
		fields := strings.Fields(line)
		if len(fields) != atName+1 || fields[atFlags] != listening {
			continue
		}
		var h holder
		_, err := fmt.Sscanf(fields[atName], holderFormat, &h.version, &h.ifindex, &h.pid, &h.word)
		if err == nil && h.ifindex == ifindex && h.name() == fields[atName] {
			holders = append(holders, h)
		}
	}
	return holders
}
