package xdpdev

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A claim says that a living endpoint has a queue, which the kernel's EBUSY does not:
// a closed socket causes that for a while too. It is a name in the network namespace's
// abstract socket space, and so ends with its process, however that comes.
type claim int

// claimQueue returns ErrNoQueue if the queue is claimed.
func claimQueue(ifindex, id int) (claim, error) {
	c, err := claimName(claimPrefix(ifindex) + strconv.Itoa(id))
	if errors.Is(err, unix.EADDRINUSE) {
		return -1, ErrNoQueue
	}
	if err != nil {
		return -1, fmt.Errorf("claim queue %d: %w", id, err)
	}
	return c, nil
}

func claimName(name string) (claim, error) {
	// Nobody can connect or send to a stream socket that does not listen.
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return claim(fd), nil
}

func (c claim) release() error { return unix.Close(int(c)) }

func claimPrefix(ifindex int) string { return fmt.Sprintf("@xnic-queue/%d/", ifindex) }

// QueuesTaken returns how many queues endpoints have on an interface of the calling
// thread's network namespace. It needs no privileges, only /proc.
func QueuesTaken(ifindex int) int { return countClaims(claimPrefix(ifindex)) }

func countClaims(prefix string) int {
	table, _ := os.ReadFile("/proc/thread-self/net/unix") // what cannot be seen is not counted
	return strings.Count(string(table), " "+prefix)
}
