package apitest

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/xnic-net/xnic"
)

// The names of the transports. Each build has its own table of them, in the variable transports.
const (
	udp          = "udp"
	sharedMemory = "shm"
	twoManagers  = "two-managers"
	halfManaged  = "half-managed"
	afXDP        = "xdp"
	portable     = "portable"
)

// A transport is one way for messages to get from an endpoint to another.
type transport struct {
	name string
	// start sets up the hosts or managers that the transport needs, until t ends.
	start func(t testing.TB) network
	// slow leaves the transport out under the race detector.
	slow bool
}

// A network says where and how the endpoints of a test are opened. The first has index 0.
type network func(index int) site

// A site is the place of one endpoint in a network.
type site struct {
	host      host
	ip        netip.Addr // not valid if the test chooses
	configure func(xnic.Config) xnic.Config
	carriers  []carrier // what may bring the endpoint its data; the first does between the ends of a pair
}

// A host runs a function in its network namespace.
type host interface{ Do(func() error) error }

type thisHost struct{}

func (thisHost) Do(f func() error) error { return f() }

var loopback = netip.MustParseAddr("127.0.0.1")

// A carrier is what an endpoint's counters can show to have brought it data.
type carrier string

const (
	byKernel       carrier = "a UDP socket"
	byXDP          carrier = "AF_XDP"
	bySharedMemory carrier = "shared memory"
	byManager      carrier = "a node manager"
)

// carriersOf returns the carriers that have brought an endpoint anything. An endpoint on
// AF_XDP also gets GSO batches from the kernel, which do not count as another carrier.
func carriersOf(s xnic.Stats) (used []carrier) {
	switch {
	case s.Device.XDPReceived > 0:
		used = append(used, byXDP)
	case s.Link.PacketsReceived > 0:
		used = append(used, byKernel)
	}
	if s.Shared.Received > 0 {
		used = append(used, bySharedMemory)
	}
	if s.Node.Received > 0 {
		used = append(used, byManager)
	}
	return used
}

// onLoopback returns a site on this host whose endpoint asks for the given device.
func onLoopback(device xnic.Device, by carrier) site {
	configure := func(config xnic.Config) xnic.Config {
		config.Device = device
		return config
	}
	return site{host: thisHost{}, ip: loopback, configure: configure, carriers: []carrier{by}}
}

// asConfigured returns a site that leaves the whole configuration to the test.
func asConfigured(h host) site {
	return site{
		host:      h,
		configure: func(config xnic.Config) xnic.Config { return config },
		carriers:  []carrier{byKernel, byXDP, bySharedMemory, byManager},
	}
}

// everywhere starts a network that needs no setup, and whose sites are all alike.
func everywhere(s site) func(testing.TB) network {
	return func(testing.TB) network {
		return func(int) site { return s }
	}
}

// A T is a test on one transport, and the only source of endpoints.
type T struct {
	*testing.T
	transport transport

	mu      sync.Mutex
	network network // nil until the first endpoint needs it
	next    int     // the first index that no endpoint has had
}

// eachTransport runs test once on every transport.
func eachTransport(t *testing.T, test func(t *T)) {
	for _, each := range transports {
		if each.slow && underRaceDetector() {
			continue
		}
		t.Run(each.name, func(t *testing.T) { test(&T{T: t, transport: each}) })
	}
}

// outsideTable runs a test once, with the devices and addresses that it chooses itself.
func outsideTable(t *testing.T, reason string, test func(t *T)) {
	t.Helper()
	t.Log("not run on each transport: " + reason)
	test(&T{T: t, transport: transport{start: everywhere(asConfigured(thisHost{}))}})
}

// Run runs a subtest on the same transport, in a network of its own.
func (t *T) Run(name string, test func(t *T)) {
	t.T.Run(name, func(sub *testing.T) { test(&T{T: sub, transport: t.transport}) })
}

// on reports whether the test runs on one of the named transports.
func (t *T) on(names ...string) bool { return slices.Contains(names, t.transport.name) }

// skipOn skips the test on the named transports.
func (t *T) skipOn(reason string, names ...string) {
	t.Helper()
	if t.on(names...) {
		t.Skip(reason)
	}
}

// skipUnless skips the test on all but the named transports.
func (t *T) skipUnless(reason string, names ...string) {
	t.Helper()
	if !t.on(names...) {
		t.Skip(reason)
	}
}

// repeats returns how often a long test repeats its step: count times on UDP, and less often elsewhere.
func (t *T) repeats(count int) int {
	if t.on(udp, portable) {
		return count
	}
	return count / 5
}

// site returns a site of the test's network, which its first call starts.
func (t *T) site(index int) site {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.network == nil {
		t.network = t.transport.start(t)
	}
	t.next = max(t.next, index+1)
	return t.network(index)
}

// nextSite returns a site that no endpoint has had.
func (t *T) nextSite() site {
	t.mu.Lock()
	index := t.next
	t.next++
	t.mu.Unlock()
	return t.site(index)
}

// complete returns config with the site's address and device.
func (s site) complete(config xnic.Config) xnic.Config {
	if s.ip.IsValid() {
		if config.Device != "" {
			panic("the transport chooses the device: a test that needs another uses outsideTable")
		}
		config.Addr = cmp.Or(config.Addr, netip.AddrPortFrom(s.ip, 0).String())
	}
	return s.configure(config)
}

// tryOpen opens an endpoint that the caller closes. The defaults are testKey, and loopback
// if the site has no address.
func (s site) tryOpen(config xnic.Config) (endpoint *xnic.Endpoint, err error) {
	config = s.complete(config)
	config.Addr = cmp.Or(config.Addr, "127.0.0.1:0")
	if config.Key == nil {
		config.Key = testKey
	}
	err = s.host.Do(func() error {
		endpoint, err = xnic.Open(config)
		return err
	})
	return endpoint, err
}

// open opens an endpoint that lasts until the test ends.
func (s site) open(t *T, config xnic.Config) *end {
	t.Helper()
	endpoint, err := s.tryOpen(config)
	check(t, err)
	s.adopt(t, endpoint)
	return &end{Endpoint: endpoint, t: t, site: s, ctx: after(t, waitLimit)}
}

// adopt closes an endpoint when the test ends, and then checks what has carried its data.
func (s site) adopt(t *T, endpoint *xnic.Endpoint) {
	t.Cleanup(func() {
		endpoint.Close()
		for _, used := range carriersOf(endpoint.Stats()) {
			if !slices.Contains(s.carriers, used) {
				t.Errorf("%s got data by %s, want only %v: %+v", endpoint.Addr(), used, s.carriers, endpoint.Stats())
			}
		}
	})
}

// openOnce opens an endpoint with exactly this configuration, closes it, and returns what it was.
func openOnce(h host, config xnic.Config) (info xnic.Info, err error) {
	err = h.Do(func() error {
		endpoint, err := xnic.Open(config)
		if err != nil {
			return err
		}
		info = endpoint.Info()
		return endpoint.Close()
	})
	return info, err
}

// openError returns the error of an Open that should fail.
func openError(config xnic.Config) error { return errorOf(openOnce(thisHost{}, config)) }

// The check at the end of each test shows that no other carrier was used. This shows that the right one counts.
func TestTheTransportCarriesEveryClass(t *testing.T) {
	eachClass(t, func(t *T, a, b *end, size int) {
		transfer(a, b, size)
		transfer(b, a, size)
		for _, e := range []*end{a, b} {
			used := carriersOf(e.Stats())
			if !slices.Equal(used, e.site.carriers[:1]) {
				t.Errorf("%s got its data by %v, want %s: %+v", e.Addr(), used, e.site.carriers[0], e.Stats())
			}
		}
	})
}

func TestNoTestOpensAnEndpointBehindTheTable(t *testing.T) {
	openers := []string{"xnic.Open", "xnic.Join", "hooks.Join"}
	allowed := []string{"transport_test.go", "launcher_test.go"}
	names, err := filepath.Glob("*_test.go")
	check(t, err)
	if len(names) == 0 {
		t.Skip("the tests' source is not in the working directory")
	}
	files := token.NewFileSet()
	for _, name := range names {
		if slices.Contains(allowed, name) {
			continue
		}
		file, err := parser.ParseFile(files, name, nil, 0)
		check(t, err)
		for node := range ast.Preorder(file) {
			used := qualifiedName(node)
			if slices.Contains(openers, used) {
				t.Errorf("%v uses %s; get endpoints from open, pair or newJob", files.Position(node.Pos()), used)
			}
		}
	}
}

// qualifiedName returns the text of an expression such as xnic.Open, and "" for any other node.
func qualifiedName(node ast.Node) string {
	selector, ok := node.(*ast.SelectorExpr)
	if !ok {
		return ""
	}
	qualifier, ok := selector.X.(*ast.Ident)
	if !ok {
		return ""
	}
	return qualifier.Name + "." + selector.Sel.Name
}
