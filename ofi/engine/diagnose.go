//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"fmt"
	"slices"

	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/internal/host"
)

// xnicDiagnose is for a program that has long waited in vain. It returns 1, and explains, if peers'
// sends wait for room in one of its endpoints. Only the program's author knows whether that is a deadlock.
//
//export xnicDiagnose
func xnicDiagnose(cause *C.struct_xnic_text) result {
	reserveStack(false)
	full := func(e *endpoint) bool { return hooks.LacksRoom(e.xnic) }
	if !slices.ContainsFunc(openEndpoints(), full) {
		return 0
	}
	who := "this process"
	if n := rank(); n != host.NoRank {
		who = fmt.Sprint("rank ", n)
	}
	explain(cause, fmt.Errorf("xnic: warning: %s has no room for more messages that come before their receives, so their senders wait. "+
		"If the job hangs, post the receives earlier, or raise XNIC_MAX_UNEXPECTED on every rank, as to 1GiB", who))
	return 1
}
