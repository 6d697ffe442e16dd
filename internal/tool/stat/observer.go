package stat

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/namespace"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/internal/statsock"
)

// maxPerUser keeps one user's sockets from using up our descriptors, or hiding another's.
const maxPerUser = 4096

const troubleStopped = "stopped"

// An Observer takes snapshots of the host. Root sees everything, and any other user only that
// user's own, in this network namespace. It is safe for concurrent use.
type Observer struct {
	// Timeout is how long a snapshot waits for all answers together.
	Timeout time.Duration
	// Addrs, if any, are the only ones to be asked. One with no IP address stands for its port on all.
	Addrs []netip.AddrPort

	mu   sync.Mutex
	last map[key]Entry
}

// A round is a snapshot under way. All are asked first, so that they answer side by side.
type round struct {
	last             map[key]Entry
	uid              uint32
	questions        []question
	counts           map[int64]int // by user, or by -1 where that is not known
	foreign, surplus int
}

type question struct {
	Entry
	socket int // -1 if no answer can come
}

// Snapshot asks everybody once.
func (o *Observer) Snapshot() Snapshot {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := Snapshot{Time: time.Now(), Entries: []Entry{}}
	r := round{last: o.last, uid: uint32(os.Geteuid()), counts: map[int64]int{}}
	for netns, path := range networks(r.uid == 0) {
		err := eachSocket(path, func(name statsock.Name) {
			if o.wants(name) {
				r.ask(key{netns: netns, name: name})
			}
		})
		if err != nil {
			s.Notes = append(s.Notes, printable(fmt.Sprintf("cannot look into %s: %v", path, err)))
		}
	}
	o.last = map[key]Entry{}
	deadline := time.Now().Add(o.Timeout)
	buf := make([]byte, statsock.MaxAnswer)
	for _, q := range r.questions {
		if q.socket >= 0 && q.Trouble == "" && !q.receive(buf, deadline) {
			continue
		}
		if before := r.last[q.key]; q.Trouble != "" && before.PID == q.PID {
			q.Endpoint = before.Endpoint
			q.Manager = before.Manager
			q.AnsweredAt = before.AnsweredAt
		}
		s.Entries = append(s.Entries, q.Entry)
		o.last[q.key] = q.Entry
	}
	go r.closeSockets() // Closing can block if a descriptor came with an answer.
	slices.SortFunc(s.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(b.Role, a.Role), cmp.Compare(a.UID, b.UID), cmp.Compare(a.Rank, b.Rank),
			cmp.Compare(a.PID, b.PID), cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.OwnAddr, b.OwnAddr))
	})
	s.Notes = append(s.Notes, r.notes()...)
	return s
}

func (o *Observer) wants(name statsock.Name) bool {
	addr, own := name.Addrs()
	matches := func(wanted netip.AddrPort) bool { return listensOn(addr, wanted) || listensOn(own, wanted) }
	return len(o.Addrs) == 0 || slices.ContainsFunc(o.Addrs, matches)
}

// listensOn reports whether an endpoint with the address text takes the packets for wanted.
func listensOn(text string, wanted netip.AddrPort) bool {
	addr, err := netip.ParseAddrPort(text)
	if err != nil || addr.Port() != wanted.Port() {
		return false
	}
	switch addr.Addr() {
	case wanted.Addr(), netip.IPv6Unspecified():
		return true
	case netip.IPv4Unspecified():
		return !wanted.Addr().Is6()
	}
	return !wanted.Addr().IsValid()
}

func (r *round) ask(k key) {
	if r.uid != 0 && k.name.UID != r.uid {
		r.foreign++
		return
	}
	// Connections to a stopped process would pile up until it took no more.
	if before := r.last[k]; before.Trouble == troubleStopped {
		if _, stopped := processOf(before.PID); stopped {
			r.questions = append(r.questions, question{Entry: before, socket: -1})
			return
		}
	}
	q := question{Entry: Entry{Role: k.name.Role, UID: k.name.UID, Netns: k.netns, Rank: k.name.Rank, key: k}}
	q.Addr, q.OwnAddr = k.name.Addrs()
	user, err := q.connect()
	r.counts[user]++
	switch {
	case errors.Is(err, unix.ECONNREFUSED): // it has just closed
	case err == nil && r.uid != 0 && q.UID != r.uid:
		r.foreign++
	case r.counts[user] > maxPerUser:
		r.surplus++
	default:
		r.questions = append(r.questions, q)
		return
	}
	if q.socket >= 0 {
		go unix.Close(q.socket) // Closing can block, as in Snapshot.
	}
}

func (q *question) connect() (user int64, err error) {
	var owner *unix.Ucred
	q.socket, err = shm.Connect(q.key.name.String())
	if err == nil {
		owner, err = shm.Credentials(q.socket)
	}
	if errors.Is(err, unix.EAGAIN) {
		q.Trouble = "it has taken no question for a long time"
		return -1, err
	} else if err != nil {
		q.Trouble = err.Error()
		return -1, err
	}
	q.PID = int(owner.Pid)
	q.UID = owner.Uid
	var stopped bool
	q.Command, stopped = processOf(q.PID)
	if stopped {
		q.Trouble = troubleStopped
	}
	return int64(owner.Uid), nil
}

// receive waits for the answer, and reports false if the stats socket has gone instead.
func (q *question) receive(buf []byte, deadline time.Time) (present bool) {
	for {
		// Peeking leaves any descriptor that was passed along to the socket's close.
		n, _, err := unix.Recvfrom(q.socket, buf, unix.MSG_PEEK)
		left := time.Until(deadline)
		switch {
		case err == nil && string(buf[:n]) == "null": // a manager that is ending
			return false
		case err == nil && n > 0:
			q.take(buf[:n], time.Now())
		case err == nil:
			q.Trouble = "it refuses to answer; ask as its own user"
		case !errors.Is(err, unix.EAGAIN):
			return false
		case left > 0:
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(q.socket), Events: unix.POLLIN}}, int(min(left, time.Second).Milliseconds())+1)
			continue
		default:
			q.Trouble = "no answer in time"
		}
		return true
	}
}

func (r *round) closeSockets() {
	for _, q := range r.questions {
		if q.socket >= 0 {
			unix.Close(q.socket)
		}
	}
}

func (r *round) notes() (notes []string) {
	if r.foreign > 0 {
		notes = append(notes, fmt.Sprintf("%d of other users not shown: root sees all", r.foreign))
	}
	if r.surplus > 0 {
		notes = append(notes, fmt.Sprintf("%d not shown: a user has more than %d", r.surplus, maxPerUser))
	}
	return notes
}

// processOf returns zeros for a process that we cannot see.
func processOf(pid int) (command string, stopped bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return "", false
	}
	status, _ := process.Stat()
	return printable(status.Comm), status.State == "T" || status.State == "t"
}

const ownNetwork = "/proc/thread-self/ns/net"

// networks returns a path for each network namespace, by its inode: the calling thread's
// and, with all, every one that has a process or a name.
func networks(all bool) map[uint64]string {
	paths := []string{ownNetwork}
	if all {
		named, _ := filepath.Glob("/run/netns/*") // the patterns are well formed
		ofProcesses, _ := filepath.Glob("/proc/[0-9]*/ns/net")
		paths = append(append(paths, named...), ofProcesses...)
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

// eachSocket calls visit, inside a network namespace, for each stats socket there.
func eachSocket(network string, visit func(statsock.Name)) error {
	net, err := namespace.Open(network)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // its process has just ended
	} else if err != nil {
		return err
	}
	defer net.Close()
	return net.Do(func() error {
		table, err := os.ReadFile("/proc/thread-self/net/unix")
		for name := range socketsIn(string(table)) {
			visit(name)
		}
		return err
	})
}

// socketsIn picks names out of the kernel's table of Unix sockets. Any user can put
// line breaks in that, so a strict parser would let one hide them all.
func socketsIn(table string) map[statsock.Name]bool {
	names := map[statsock.Name]bool{}
	for word := range strings.FieldsSeq(table) {
		if name, ok := statsock.ParseName(word); ok {
			names[name] = true
		}
	}
	return names
}
