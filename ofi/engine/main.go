//go:build ofi

// Engine is the half of the libfabric provider that is written in Go. It is built as a
// shared library, which the C half in the folder above loads when a domain is first opened.
//
// It only adapts: matching, ordering and flow control are the endpoint's. Each exported
// function returns zero or a count, or else a negated libfabric error number.
package main

// #cgo LDFLAGS: -Wl,--wrap=pthread_create
// #include "engine.h"
// extern char **environ;
import "C"

import (
	"os"
	"runtime"
	"strings"
	"sync"
	"unsafe"
)

type result = C.ssize_t

func main() {}

// signalRoom is how much of a caller's stack is kept free for signal handlers.
const signalRoom = 256 << 10

// reserveStack grows the goroutine's stack, unless it is large already. A C program's
// handler that lacks SA_ONSTACK runs on whatever stack it interrupts, and checks no bound.
//
//go:noinline
func reserveStack(touch bool) byte {
	if touch {
		var first, second [signalRoom / 2]byte // larger variables would go on the heap
		return use(&first) + use(&second)
	}
	return 0
}

//go:noinline
func use(room *[signalRoom / 2]byte) byte { return room[0] }

var prepare = sync.OnceFunc(func() {
	// On a rank that is bound to one core, a caller must not have to wait for the
	// endpoint's background goroutine to give up the only P.
	runtime.GOMAXPROCS(min(max(runtime.GOMAXPROCS(0), 2), 8))
})

//export xnicReady
func xnicReady() result {
	reserveStack(false)
	prepare()
	return 0
}

// takeSettings copies xnic's variables from the C environment. Go has seen only the one
// that the process started with.
func takeSettings() {
	const size = unsafe.Sizeof(*C.environ)
	for entry := C.environ; entry != nil && *entry != nil; entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), size)) {
		name, value, _ := strings.Cut(C.GoString(*entry), "=")
		if strings.HasPrefix(name, "XNIC_") && os.Getenv(name) != value {
			defer os.Setenv(name, value) // deferred since it changes the environment that the loop reads
		}
	}
}

// explain puts as much of an error's text in out as fits.
func explain(out *C.struct_xnic_text, err error) {
	text := unsafe.Slice((*byte)(unsafe.Pointer(&out.bytes)), len(out.bytes))
	text[copy(text[:len(text)-1], err.Error())] = 0
}
