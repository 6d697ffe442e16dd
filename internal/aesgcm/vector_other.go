//go:build !amd64 || purego || boringcrypto

package aesgcm

import "github.com/xnic-net/xnic/proto/wire"

// This build has no vector code, so no key has a schedule.
type schedule struct{}

func vectorSets() []instructionSet { return nil }

func newSchedule(*[KeyLen]byte) *schedule                      { return nil }
func (*schedule) seal(instructionSet, wire.Lane, []Packet)     {}
func (*schedule) open(instructionSet, wire.Lane, []Packet) int { return 0 }
