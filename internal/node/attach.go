package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/shm"
)

// answerTimeout allows for a manager that is started by its first client, on a busy host.
const answerTimeout = 20 * time.Second

// An Attachment is a client's connection to a manager, until Start takes it over.
type Attachment struct {
	// Manager is the manager's latest answer.
	Manager        Answer
	path           string
	socket, memory int
}

// Inquire connects to the manager at path, and asks whether it serves addr.
func Inquire(path string, addr netip.Addr) (*Attachment, error) {
	socket, err := shm.ConnectWithin(path, answerTimeout)
	if errors.Is(err, unix.EAGAIN) {
		return nil, fmt.Errorf("the node manager at %s has taken no connection for %v; it is stopped or hung", path, answerTimeout)
	} else if err != nil {
		return nil, fmt.Errorf("no node manager: %w; start xnic node, or name its socket in XNIC_NODE_SOCKET", err)
	}
	a := &Attachment{path: path, socket: socket, memory: -1}
	err = a.checkOwner()
	if err == nil {
		err = a.ask(Inquiry{Version: Version, Addr: addr})
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// checkOwner keeps the key from an impostor. Anyone can take an abstract name, or one in /tmp.
func (a *Attachment) checkOwner() error {
	peer, err := shm.Credentials(a.socket)
	if err != nil {
		return os.NewSyscallError("getsockopt", err)
	}
	abstract := strings.HasPrefix(a.path, "@")
	if peer.Uid == 0 || shm.IsOwnUser(peer) || !abstract && guarded(a.path) {
		return nil
	}
	return fmt.Errorf("the node manager at %s belongs to user %d, and anyone could have put it there; "+
		"use a socket in a folder that not everyone can write, such as that of %s", a.path, peer.Uid, DefaultSocket)
}

// guarded reports whether creating the path took a permission that not every user has.
func guarded(path string) bool {
	path, err := filepath.Abs(path)
	if err != nil {
		return false
	}
	target, err := filepath.EvalSymlinks(path)
	return err == nil && inGuardedFolders(path) && inGuardedFolders(target)
}

// inGuardedFolders allows a folder that all can write only if it is sticky, and the entry is root's.
func inGuardedFolders(path string) bool {
	for {
		dir := filepath.Dir(path)
		info, err := os.Stat(dir)
		if err != nil {
			return false
		}
		worldWritable := info.Mode()&0o002 != 0
		if worldWritable && (info.Mode()&os.ModeSticky == 0 || !ownedByRoot(path)) {
			return false
		}
		if dir == filepath.Dir(dir) {
			return true
		}
		path = dir
	}
}

func ownedByRoot(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && stat.Uid == 0
}

// Enrol makes the client known to the manager.
func (a *Attachment) Enrol(e Enrolment) error { return a.ask(e) }

// Path returns the manager's socket.
func (a *Attachment) Path() string { return a.path }

func (a *Attachment) ask(request any) error {
	text, err := json.Marshal(request)
	if err == nil {
		_ = shm.Send(a.socket, text, -1) // a manager that has refused and hung up has still left its answer
		text, err = a.await()
	}
	if err == nil {
		a.Manager, err = parseAnswer(text)
	}
	if err != nil {
		return fmt.Errorf("the node manager at %s: %w", a.path, err)
	}
	return nil
}

func parseAnswer(text []byte) (answer Answer, err error) {
	switch err := json.Unmarshal(text, &answer); {
	case err == nil && answer.InUse:
		return answer, fmt.Errorf("%s%.0w", answer.Refusal, unix.EADDRINUSE)
	case err == nil && answer.Refusal != "":
		return answer, errors.New(answer.Refusal)
	case err != nil || !answer.Addr.IsValid() || answer.Addr.Port() == 0:
		return answer, errors.New("its answer is malformed; run the same release of xnic in both")
	}
	return answer, nil
}

func (a *Attachment) await() ([]byte, error) {
	for deadline := time.Now().Add(answerTimeout); time.Now().Before(deadline); {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(a.socket), Events: unix.POLLIN}}, 100) // the read below reports any failure
		text, passed, err := shm.Receive(a.socket, make([]byte, MaxMessage))
		if passed >= 0 {
			shm.CloseFD(&a.memory)
			a.memory = passed
		}
		if errors.Is(err, shm.ErrHungUp) {
			return nil, errors.New("it hung up; see its log")
		} else if err == nil {
			return text, nil
		}
	}
	return nil, fmt.Errorf("no answer for %v; it is stopped or hung", answerTimeout)
}

// Close releases what Start has not taken over.
func (a *Attachment) Close() {
	shm.CloseFD(&a.memory)
	shm.CloseFD(&a.socket)
}
