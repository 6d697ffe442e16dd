// Package statsock lets an endpoint or a node manager be found and asked how it is.
//
// Each listens on an abstract Unix socket, which goes with its process, and answers a
// connection with one message of JSON. It reads nothing, and between questions does nothing.
package statsock

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
)

// MaxAnswer bounds the size of an answer.
const MaxAnswer = 64 << 10

// A Role is a kind of process that has a stats socket.
type Role string

// The roles.
const (
	Endpoint Role = "endpoint"
	Manager  Role = "manager"
)

// NoRank is the rank of whatever is not part of a job.
const NoRank = -1

// A Name is what a socket's name says, which is all that a stopped process tells.
// Any user can read it, and any can make one up.
type Name struct {
	Role Role
	UID  uint32
	Rank int
	Addr string // may be empty
	// SharedPort is zero, or the port at Addr's host that the endpoint shares with others.
	SharedPort uint16
	// Nonce keeps another user from taking the name first.
	Nonce uint32
}

func (n Name) String() string {
	text := fmt.Sprintf("@xnic/stat/%s/%d/%d/%08x/%s", n.Role, n.UID, n.Rank, n.Nonce, n.Addr)
	if n.SharedPort != 0 {
		text += fmt.Sprint("/", n.SharedPort)
	}
	return text
}

// Addrs returns the address that peers dial and, if that is a shared one, the endpoint's own.
func (n Name) Addrs() (addr, own string) {
	parsed, err := netip.ParseAddrPort(n.Addr)
	if err != nil || n.SharedPort == 0 {
		return n.Addr, ""
	}
	return netip.AddrPortFrom(parsed.Addr(), n.SharedPort).String(), n.Addr
}

var namePattern = regexp.MustCompile(`^@xnic/stat/(endpoint|manager)/(\d{1,10})/(-1|\d{1,9})/([0-9a-f]{8})/([0-9a-f.:\[\]]{0,47})(?:/(\d{1,5}))?$`)

// ParseName is the inverse of String.
func ParseName(text string) (n Name, ok bool) {
	parts := namePattern.FindStringSubmatch(text)
	if parts == nil {
		return n, false
	}
	// A number that is out of range fails the comparison below.
	uid, _ := strconv.ParseUint(parts[2], 10, 32)
	rank, _ := strconv.Atoi(parts[3])
	nonce, _ := strconv.ParseUint(parts[4], 16, 32)
	sharedPort, _ := strconv.ParseUint(parts[6], 10, 16)
	n = Name{Role: Role(parts[1]), UID: uint32(uid), Rank: rank, Addr: parts[5], SharedPort: uint16(sharedPort), Nonce: uint32(nonce)}
	return n, n.String() == text
}
