// Package xnic exchanges reliable, tagged messages between processes on ordinary Ethernet.
// It uses AF_XDP, a node manager, DPDK or a kernel UDP socket, and shared memory within a host.
// [Endpoint.Info] says which.
//
// # The calls that most programs need
//
//   - [Open] makes an [Endpoint] on an address, and [Endpoint.Close] ends it.
//   - [Endpoint.Connect] returns the number of a peer that holds the same key. [NewKey] makes a key,
//     and [Endpoint.SetKeys] changes the keys of a running endpoint.
//   - [Endpoint.Send] and [Endpoint.Recv] move one message, which has a tag. There is no accept
//     call: a server receives from [AnyPeer] and answers the Peer of the [Status].
//   - [Endpoint.StartSend] and [Endpoint.StartRecv] return a [Request] at once, so that
//     operations can overlap. [Request.Wait], [WaitAll] and [WaitAny] collect the results.
//
// The processes of a parallel program call [Join] in place of Open, under xnic run, mpiexec or
// srun. With PMI they need no address and no key. A peer's number is its rank. The [Job] is also a
// [Group], which makes collectives such as [Group.Barrier] and [Allreduce].
//
// Package xnet has net.Conn on top of this, and package rpc has calls.
//
// # What a caller may rely on
//
// A message whose send has completed is delivered, once and intact, as long as both ends live and
// the receiver keeps receiving. If a message may not have arrived, the sender gets an error: from
// the send itself or, if that had completed, from [Endpoint.Flush] or [Endpoint.Close]. After
// such an error delivery is unknown, unless the error matches [ErrNotSent].
//
// A call does not start its operation if its context has ended. A receive whose context
// ends destroys no message.
//
// A send completes when its buffer may be reused. That may be at once, or only when
// the peer has posted the receive. A program that would finish if no message were
// buffered never deadlocks.
//
// Two messages from one peer that both fit a receive are matched in the order sent.
// Two receives that both fit a message are matched in the order posted.
// Peers take turns at receives from [AnyPeer].
//
// Operations that name a lost peer fail with [ErrPeerLost], and those that name a peer that
// said goodbye fail with [ErrPeerClosed]. Whole messages that have already arrived from it
// can still be received, and other peers are not affected.
//
// # Who does the work
//
// The goroutine that waits polls the endpoint. It spins for as long as that pays, and then sleeps.
// When nobody has waited for some milliseconds, a background goroutine takes over, so a program
// may compute for as long as it likes. An Endpoint is safe for concurrent use: many goroutines are
// served in turn, and their messages share packets. A server scales with one endpoint for each core.
//
// # Further calls, by purpose
//
//   - Peers: [Endpoint.Evict], [Endpoint.Backlog], [Endpoint.PeerAddr], and OnPeer in the [Config].
//   - Masks, matching spaces and side data: [Endpoint.StartSendTo], [Endpoint.StartRecvMatch].
//   - Messages of unknown length: [Endpoint.StartProbe], [Endpoint.StartClaim].
//   - Remote memory: [Endpoint.Register], [Endpoint.Put], [Endpoint.Get], [Endpoint.FetchAdd].
//   - Short messages without a copy: [Endpoint.Borrow], [Endpoint.StartRecvLoan].
//   - Diagnosis: [Endpoint.Info], [Endpoint.Stats], [Endpoint.Route].
//
// # Calls for event loops and for the libfabric provider
//
// Most programs need none of these. An event loop passes each request to [Request.Notify], takes
// the results from [Endpoint.Poll], and sleeps in [Endpoint.WaitCompletion]. [Endpoint.TrySend]
// saves it the request for a short message.
//
// A layer that has addresses and memory keys of its own, as libfabric does, maps them with
// [Endpoint.AddPeer], [Endpoint.PeersAt], [Endpoint.Gone], [Endpoint.RegisterKey] and
// [KeyHandle], and withdraws a receive with [Request.Retract].
//
// # Other systems than Linux
//
// The package also builds for macOS and Windows, but has not been run there. It then has only
// the UDP device: no AF_XDP, DPDK, shared memory, node manager, EngineCPUs or xnic stat.
// The build tag portable gives the same build on Linux, where the tests run over it.
package xnic
