package launch

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// hostsFile resolves addresses, and the names in /etc/hosts. It asks no name server, since
// a launch would then wait for an answer about every host before its first login.
var hostsFile = &net.Resolver{
	PreferGo: true,
	Dial:     func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported },
}

// loopbackName matches what ssh takes for loopback though no file lists it: the names of
// RFC 6761, section 6.3, and the short addresses of inet_aton, such as 127.1.
var loopbackName = regexp.MustCompile(`^(?:(?:.*\.)?localhost\.?|127(?:\.\d+){1,3})$`)

// isLoopback reports whether a name leads whichever host uses it back to itself.
func isLoopback(name string) bool {
	if loopbackName.MatchString(strings.ToLower(name)) {
		return true
	}
	addrs, _ := hostsFile.LookupNetIP(context.Background(), "ip", name) // Any other name is the remote shell's to resolve.
	return slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
		return addr.IsLoopback() || addr.Unmap().IsUnspecified()
	})
}
