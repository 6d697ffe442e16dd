// Package progress decides who polls a device, who spins, sleeps or parks, and when held
// messages are flushed. Endpoints and the node manager share it.
//
// A [Loop] runs a [Task] on the goroutines that wait for it, so that no hand-off lies
// between a packet's arrival and its receiver. Each such goroutine is in one of three states:
//
//   - Spinning: it polls with the lock held. At most one does, and the newest takes over.
//   - Sleeping: it is blocked on the device's descriptors. At most one is.
//   - Parked: it waits for another goroutine to finish its operation, or to hand over.
//
// While any goroutine is parked, one spins or sleeps. When no caller polls, a background
// goroutine does.
//
// The manager has one goroutine, which calls [Loop.Serve]. An endpoint has a [Driver],
// which is a Loop whose task is a protocol stack, with the policy for corking its sends.
package progress
