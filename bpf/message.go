package bpf

import (
	"errors"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	network        = "unixpacket"
	maxText        = 1024
	maxDescriptors = 8 // the link, the program and its maps
)

// What /proc calls each kind of descriptor. The call that describes BPF objects
// takes all kinds alike, so a map could otherwise pose as a link.
const (
	linkKind    = "anon_inode:bpf_link"
	programKind = "anon_inode:bpf-prog"
	mapKind     = "anon_inode:bpf-map"
)

var errWrongMessage = errors.New("not the descriptors that were expected")

// A message passes between processes: a text and descriptors. Those are closed
// on exec, like all of this package's, so no child keeps the program attached.
type message struct {
	text string
	fds  []int
}

func (p message) send(conn *net.UnixConn) error {
	// The line's end keeps the message from being empty, which would read as a hang-up.
	text := p.text[:min(len(p.text), maxText-1)] + "\n"
	_, _, err := conn.WriteMsgUnix([]byte(text), unix.UnixRights(p.fds...), nil)
	return err
}

// receive returns a message to discard, which is empty if none came.
func receive(conn *net.UnixConn) *message {
	text, control := make([]byte, maxText), make([]byte, unix.CmsgSpace(4*maxDescriptors))
	n, controlLen, _, _, _ := conn.ReadMsgUnix(text, control)
	got := &message{text: string(text[:max(n-1, 0)])}
	cmsgs, _ := unix.ParseSocketControlMessage(control[:controlLen])
	for _, cmsg := range cmsgs {
		fds, _ := unix.ParseUnixRights(&cmsg)
		got.fds = append(got.fds, fds...)
	}
	return got
}

// unpack gives the next descriptor, if it is of the right kind, to open to own.
func unpack[T interface{ Close() error }](p *message, kind string, open func(fd int) (T, error)) (object T, err error) {
	if len(p.fds) == 0 {
		return object, errWrongMessage
	}
	fd := p.fds[0]
	if is, err := os.Readlink("/proc/thread-self/fd/" + strconv.Itoa(fd)); err != nil || is != kind {
		return object, errWrongMessage
	}
	p.fds = p.fds[1:]
	return open(fd)
}

// discard closes what was not unpacked.
func (p *message) discard() {
	for _, fd := range p.fds {
		_ = unix.Close(fd)
	}
	p.fds = nil
}
