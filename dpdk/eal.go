//go:build dpdk

package dpdk

// #cgo pkg-config: libdpdk
// #cgo CFLAGS: -D_GNU_SOURCE -O2 -Wall
// #cgo LDFLAGS: -rdynamic -ldl
// #include <stdlib.h>
// #include <rte_version.h>
// #include "dpdk.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// eal is DPDK's state in this process. Its lock covers all but the data path.
var eal struct {
	sync.Mutex
	started *Args
	failure error // of the start, which cannot be tried again
	open    map[string]bool
}

// start starts EAL, or checks that it has been started in a way that suits.
func start(args *Args) error {
	switch first := eal.started; {
	case eal.failure != nil:
		return eal.failure
	case first == nil:
	case args.PCI && !first.PCI:
		return errors.New("DPDK has started in this process without the PCI bus: open the PCI port first")
	case args.NoHuge != first.NoHuge || !slices.Equal(args.options, first.options):
		return errors.New("DPDK has started in this process with other options: give each port the same")
	default:
		return nil
	}
	var cpus unix.CPUSet
	_ = unix.SchedGetaffinity(0, &cpus) // without it, CPU 0 is as good a guess as any
	cpu := 0
	for cpus.Count() > 0 && !cpus.IsSet(cpu) {
		cpu++
	}
	words := args.eal(cpu)
	argv := (**C.char)(C.calloc(C.size_t(len(words)+1), C.size_t(unsafe.Sizeof(uintptr(0))))) // EAL keeps pointers into it
	for i, word := range words {
		unsafe.Slice(argv, len(words))[i] = C.CString(word)
	}
	eal.started = args
	eal.open = map[string]bool{}
	name := C.CString(args.Name)
	defer C.free(unsafe.Pointer(name))
	result := C.xnic_start(argv)
	if result == 0 {
		// An EAL that was linked with -Bsymbolic-functions ignores our rte_bus_probe, and has probed every bus.
		result = C.xnic_release_others(name)
	}
	if err := failure(result); err != nil {
		eal.failure = fmt.Errorf("DPDK did not start, and cannot again in this process: %w; \"xnic doctor\" checks the host", err)
	}
	return eal.failure
}

// releases returns the release of DPDK's headers, as "22.11", and the words of the library that is loaded.
func releases() (compiled, loaded string) {
	return fmt.Sprintf("%d.%02d", C.RTE_VER_YEAR, C.RTE_VER_MONTH), C.GoString(C.rte_version())
}

// probed returns how many ports DPDK holds.
func probed() int { return int(C.xnic_ports()) }

// failure returns nil for zero, and otherwise the error with what DPDK has said of late.
func failure(result C.int) error {
	var log [C.XNIC_LOG_SIZE]C.char
	C.xnic_take_log(&log[0])
	if result == 0 {
		return nil
	}
	const worthQuoting = 4
	lines := strings.FieldsFunc(C.GoString(&log[0]), func(r rune) bool { return r == '\n' })
	if len(lines) == 0 {
		return unix.Errno(-result)
	}
	return fmt.Errorf("%w (DPDK says: %s)", unix.Errno(-result), strings.Join(lines[max(len(lines)-worthQuoting, 0):], "; "))
}
