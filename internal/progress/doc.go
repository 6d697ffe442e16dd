// Package progress decides who polls a device, who spins, sleeps or parks, and when held
// messages are flushed. Endpoints, the node manager and the libfabric provider share it.
//
// A [Loop] runs a [Task] on the goroutines that wait for it, so that no hand-off lies
// between a packet's arrival and a lone receiver. Each such goroutine is in one of four states:
//
//   - Spinning: it polls with the lock held. At most one does, and only while that pays: see spinPolicy.
//   - Sleeping: it is blocked on the device's descriptors. At most one is.
//   - Parked: it waits for another goroutine to finish its operation, or to hand over the polling.
//   - Ready: its operation has finished while it was parked, and it has not run since.
//
// While any goroutine is parked, another spins, sleeps or is ready, or one has been unparked as the
// successor. A spinner stops as soon as any is ready, and a new waiter parks behind those. So many
// callers are served in rounds, and a round's sends share packets: see cork. When no caller polls,
// a background goroutine does.
//
// The manager has one goroutine, which calls [Loop.Serve]. An endpoint has a [Driver],
// which is a Loop whose task is a protocol stack, with the policy for corking its sends.
package progress
