package stat

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/namespace"
	"github.com/xnic-net/xnic/internal/statsock"
)

const ownNetwork = "/proc/thread-self/ns/net"

// networks returns a path for each network namespace, by its inode: the calling thread's
// and, with all, every one that has a process or a name.
func networks(all bool) map[uint64]string {
	paths := []string{ownNetwork}
	if all {
		named, _ := filepath.Glob("/run/netns/*") // the patterns are well formed
		inhabited, _ := filepath.Glob("/proc/[0-9]*/ns/net")
		paths = append(append(paths, named...), inhabited...)
	}
	found := map[uint64]string{}
	for _, path := range paths {
		var file unix.Stat_t
		if unix.Stat(path, &file) == nil && found[file.Ino] == "" {
			found[file.Ino] = path
		}
	}
	return found
}

// eachBeacon calls visit, inside a network namespace, for each beacon there.
func eachBeacon(network string, visit func(statsock.Name)) error {
	net, err := namespace.Open(network)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // its process has just ended
	} else if err != nil {
		return err
	}
	defer net.Close()
	return net.Do(func() error {
		table, err := os.ReadFile("/proc/thread-self/net/unix")
		for name := range beaconsIn(string(table)) {
			visit(name)
		}
		return err
	})
}

// beaconsIn picks names out of the kernel's table of Unix sockets. Any user can put
// line breaks in that, so a strict parser would let one hide them all.
func beaconsIn(table string) map[statsock.Name]bool {
	names := map[statsock.Name]bool{}
	for word := range strings.FieldsSeq(table) {
		if name, ok := statsock.ParseName(word); ok {
			names[name] = true
		}
	}
	return names
}
