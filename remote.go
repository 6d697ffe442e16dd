package xnic

import (
	"context"
	"encoding/binary"

	"github.com/xnic-net/xnic/proto/atomics"
	"github.com/xnic-net/xnic/proto/msg"
)

// Rights says what peers may do with registered memory.
type Rights uint8

// The rights. Atomic operations need both.
const (
	RemoteRead  = Rights(msg.Read)
	RemoteWrite = Rights(msg.Write)
)

// A Handle is 16 bytes that name registered memory. Send it to a peer in a message.
// Any peer that has it may use it, and none can guess one that Register has made.
type Handle [16]byte

// A Remote is a place in a peer's registered memory.
type Remote struct {
	Peer   int
	Handle Handle
	Offset int
}

func (at *Remote) internal(more bool) msg.Remote {
	return msg.Remote{Peer: at.Peer, Handle: msg.Handle(at.Handle), Offset: at.Offset, More: more}
}

// Register lets peers read or write memory with no call on this side, until
// Deregister or Close.
//
// To the Go memory model, a remote access is made by another goroutine that
// synchronizes with every call on this endpoint. An access that has completed, or
// has been flushed, before its initiator starts a send therefore happens before the
// receive of that message returns. What this side wrote before it started a send is
// likewise seen by the accesses that the receiver starts afterwards. Accesses that
// are still pending have no order, among themselves or with messages.
//
// Remote atomics are sync/atomic's own operations on a uint64, so they mix freely
// with it. Put and Get are plain copies: one that overlaps a write in time may leave
// or return a part of each value, which a checksum can detect, as in examples/kv. If
// that write is this process's own, the two are a data race.
func (e *Endpoint) Register(memory []byte, rights Rights) (Handle, error) {
	var secret [8]byte
	fillRandom(secret[:])
	e.driver.Lock()
	defer e.driver.Unlock()
	h, err := e.messages.Register(memory, msg.Rights(rights), binary.LittleEndian.Uint64(secret[:]))
	return Handle(h), err
}

// RegisterKey is Register under a number that the caller picks, so that no handle need be
// sent. Any peer can guess it. KeyHandle gives the handle, here and at the peers.
func (e *Endpoint) RegisterKey(key uint64, memory []byte, rights Rights) error {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.messages.RegisterKey(key, memory, msg.Rights(rights))
}

// KeyHandle names the memory that RegisterKey has been given with a key.
func KeyHandle(key uint64) Handle { return Handle(msg.KeyHandle(key)) }

// Deregister takes memory back. Once it has returned no peer touches that memory:
// later accesses, and transfers that were under way, fail with ErrAccess.
func (e *Endpoint) Deregister(h Handle) error {
	e.driver.Lock()
	defer e.driver.Unlock()
	err := e.messages.Deregister(msg.Handle(h))
	e.driver.Push()
	return err
}

// Put writes data to remote memory, and returns when the bytes are there. If it is
// out of bounds or not allowed, it fails with ErrAccess and changes no byte. If it is
// canceled with ErrAborted, some bytes may have changed, and more may until a Flush has returned.
func (e *Endpoint) Put(ctx context.Context, to Remote, data []byte) error {
	if err := ctx.Err(); err != nil {
		return notSent(err)
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.complete(ctx, e.messages.Put(to.internal(false), data), nil)
}

// Get fills buf from remote memory.
func (e *Endpoint) Get(ctx context.Context, from Remote, buf []byte) error {
	if err := ctx.Err(); err != nil {
		return notSent(err)
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.complete(ctx, e.messages.Get(from.internal(false), buf), nil)
}

// FetchAdd adds delta to a remote uint64, exactly once, and returns what it held
// before. The word must be aligned to 8 bytes in the peer's memory.
func (e *Endpoint) FetchAdd(ctx context.Context, at Remote, delta uint64) (old uint64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, notSent(err)
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.completeAtomic(ctx, e.messages.FetchAdd(at.internal(false), delta))
}

// CompareAndSwap replaces a remote uint64 if it holds old, and returns what it held:
// it has been replaced if that equals old.
func (e *Endpoint) CompareAndSwap(ctx context.Context, at Remote, old, replacement uint64) (found uint64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, notSent(err)
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.completeAtomic(ctx, e.messages.CompareAndSwap(at.internal(false), old, replacement))
}

func (e *Endpoint) completeAtomic(ctx context.Context, op *msg.Op) (uint64, error) {
	var status Status
	err := e.complete(ctx, op, &status)
	return status.Value, err
}

// StartPut is Put that never blocks. The Request owns data until it has finished.
func (e *Endpoint) StartPut(to Remote, data []byte) Request {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.sendStarted(to.Peer, e.messages.Put(to.internal(e.driver.MoreFollows(to.Peer)), data))
}

// StartGet is Get that never blocks. The Request owns buf until it has finished.
func (e *Endpoint) StartGet(from Remote, buf []byte) Request {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.sendStarted(from.Peer, e.messages.Get(from.internal(e.driver.MoreFollows(from.Peer)), buf))
}

// StartFetchAdd is FetchAdd that never blocks. Its result is Status.Value.
func (e *Endpoint) StartFetchAdd(at Remote, delta uint64) Request {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.sendStarted(at.Peer, e.messages.FetchAdd(at.internal(e.driver.MoreFollows(at.Peer)), delta))
}

// StartCompareAndSwap is CompareAndSwap that never blocks. Its result is Status.Value.
func (e *Endpoint) StartCompareAndSwap(at Remote, old, replacement uint64) Request {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.sendStarted(at.Peer, e.messages.CompareAndSwap(at.internal(e.driver.MoreFollows(at.Peer)), old, replacement))
}

// startAtomic starts one of the libfabric provider's atomics. The Request owns operands and result until it has finished.
func (e *Endpoint) startAtomic(at Remote, operation atomics.Operation, operands, result []byte) Request {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.sendStarted(at.Peer, e.messages.Atomic(at.internal(e.driver.MoreFollows(at.Peer)), operation, operands, result))
}
