//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/internal/host"
	"github.com/xnic-net/xnic/proto/msg"
)

// keyVariable is how xnic run --mpi passes the job's key, in hexadecimal.
const keyVariable = "XNIC_JOB_KEY"

var errNoKey = fmt.Errorf("xnic: no key%.0w: start the job with \"xnic run --mpi\", or make a file with "+
	"\"xnic keygen -o FILE\" and name it in XNIC_KEY_FILE on every rank", xnic.ErrNoKey)

var open = struct {
	sync.Mutex
	endpoints map[*endpoint]bool
}{endpoints: map[*endpoint]bool{}}

func openEndpoints() []*endpoint {
	open.Lock()
	defer open.Unlock()
	return slices.Collect(maps.Keys(open.endpoints))
}

// xnicOpenEndpoint takes a nil key for that of the job, and fills in the port.
//
//export xnicOpenEndpoint
func xnicOpenEndpoint(handle C.xnic_handle, address *C.struct_xnic_address, key *C.uint8_t, cause *C.struct_xnic_text) result {
	e := lock[*endpoint](handle)
	defer e.unlock()
	open.Lock()
	defer open.Unlock()
	opened, err := openEndpoint(fromC(address), key, e.order)
	if err != nil {
		explain(cause, err)
		return -result(errorNumber(err))
	}
	e.xnic = opened
	e.driver = hooks.Driver(opened)
	if !e.domain.automatic {
		e.driver.AllowPatience()
	}
	e.startAtomic = hooks.AtomicStarter(opened).(atomicStarter)
	open.endpoints[e] = true
	toC(netip.MustParseAddrPort(opened.Addr()), address)
	return 0
}

func openEndpoint(addr netip.AddrPort, key *C.uint8_t, order msg.Order) (_ *xnic.Endpoint, err error) {
	takeSettings()
	config := xnic.Config{Addr: addr.String(), MaxPeers: math.MaxInt32, LocalRanks: localRanks(), InJob: true}
	hooks.ForProvider(&config, hooks.Provider{Rank: rank(), Order: order})
	if key != nil {
		config.Key = C.GoBytes(unsafe.Pointer(key), C.XNIC_KEY_SIZE)
	} else {
		config.Key, err = jobKey()
	}
	if err != nil {
		return nil, err
	}
	opened, err := xnic.Open(config)
	if errors.Is(err, xnic.ErrNoKey) {
		return nil, errNoKey
	}
	return opened, err
}

// jobKey returns the key that xnic run --mpi has passed, or none. Its error never quotes the variable.
func jobKey() ([]byte, error) {
	key, err := hex.DecodeString(os.Getenv(keyVariable))
	if err != nil || len(key) != 0 && len(key) != xnic.KeySize {
		return nil, fmt.Errorf("%w: %s is not %d hexadecimal digits; leave it to xnic run --mpi, and name a key's file in XNIC_KEY_FILE",
			xnic.ErrInvalid, keyVariable, 2*xnic.KeySize)
	}
	return key, nil
}

// rank returns the number that the launcher has given this process. Slurm's comes last, since
// it is that of another launcher's daemon if srun has only started those.
func rank() int {
	for _, name := range []string{"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "PMIX_RANK", "SLURM_PROCID"} {
		n, err := strconv.Atoi(os.Getenv(name))
		if err == nil && n >= 0 {
			return n
		}
	}
	return host.NoRank
}

// localRanks returns how many ranks the launcher has put on this host, or 0 if it does not say.
func localRanks() int {
	n, _ := strconv.Atoi(cmp.Or(os.Getenv("MPI_LOCALNRANKS"), os.Getenv("OMPI_COMM_WORLD_LOCAL_SIZE")))
	return n
}

// close takes the domain's lock only for moments, so that it holds up no other endpoint.
func (e *endpoint) close() (err error) {
	if e.xnic == nil {
		return nil
	}
	e.closing.Do(func() {
		err = errors.Join(e.drain(), e.xnic.Close())
		open.Lock()
		defer open.Unlock()
		delete(open.endpoints, e)
	})
	return err
}

// drain waits for the injected messages to leave, since the program regards them as sent. It then disables the endpoint.
func (e *endpoint) drain() error {
	e.domain.Lock()
	defer e.unlock()
	e.stopReporting()
	e.caps = 0
	deadline := time.Now().Add(closeTimeout)
	for e.backlogs.total.copied > 0 && time.Now().Before(deadline) {
		copied := e.backlogs.total.copied
		e.awaitProgress()
		if e.backlogs.total.copied < copied {
			deadline = time.Now().Add(closeTimeout)
		}
	}
	e.disable()
	if e.backlogs.total.copied > 0 {
		return errUnsent
	}
	return e.unsent
}

// closeTimeout is how long a close waits for the next injected message to leave.
const closeTimeout = 30 * time.Second

var errUnsent = errors.New("xnic: injected messages were not delivered: their peer has had no room for them, and received nothing")

// xnicLeave closes the endpoints of a program that exits, as the kernel would close its sockets.
//
//export xnicLeave
func xnicLeave(cause *C.struct_xnic_text) result {
	endpoints := openEndpoints()
	errs := make([]error, len(endpoints))
	var closing sync.WaitGroup
	for i, e := range endpoints {
		closing.Go(func() { errs[i] = e.close() })
	}
	closing.Wait()
	if err := errors.Join(errs...); err != nil {
		explain(cause, err)
		return -C.FI_EIO
	}
	return 0
}

// xnicReport returns text for the caller to free.
//
//export xnicReport
func xnicReport(handle C.xnic_handle, out **C.char) result {
	e := lock[*endpoint](handle)
	defer e.unlock()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	text, err := json.Marshal(struct {
		Info        xnic.Info  `json:"xnic"`
		Stats       xnic.Stats `json:"stats"`
		Allocations uint64     `json:"go_allocations"` // in the whole process
	}{Info: e.xnic.Info(), Stats: e.xnic.Stats(), Allocations: memory.Mallocs})
	if err != nil {
		return -C.FI_EOTHER
	}
	*out = C.CString(string(text))
	return 0
}
