// Package apitest tests package xnic through its public API, over every transport.
//
// A test gets its endpoints from a T, and a T from eachTransport, which runs the test once for
// each row of the table of transports:
//
//	func TestEcho(t *testing.T) {
//		eachTransport(t, func(t *T) {
//			a, b := pair(t)
//			transfer(a, b, 8)
//		})
//	}
//
// When such a run ends, the counters of its endpoints must show that nothing reached them by
// another transport. A test that cannot run on some row says why, with skipOn or skipUnless.
// One that is about the choice of a device uses outsideTable, which also takes a reason.
//
// The transport is the first part of a subtest's name:
//
//	sudo go test ./apitest -run /xdp
//
// The row xdp needs root. Without it the row is skipped, or fails if CI is set. Under the race
// detector the table has only udp and shm. With the build tag portable, and on other systems than
// Linux, its only row is the UDP device on package net.
package apitest
