package main

import (
	"context"
	"errors"
	"hash/crc32"

	"github.com/xnic-net/xnic"
)

const (
	slotsPerRank     = 4096
	setTag, replyTag = 1, 2
	stored, full     = 0, 1 // the replies
)

var errFull = errors.New("the key's table is full")

// A store is a hash table with a part on each rank. A get reads the owner's memory, with
// no call on the owner's side. A set is a message to the owner, so each slot has one writer.
// One goroutine may get and set, while another serves.
type store struct {
	job      *xnic.Job
	tables   []xnic.Handle // to read each rank's part
	writable xnic.Handle   // to write ours; no other rank is told it
}

// newStore is a collective.
func newStore(ctx context.Context, job *xnic.Job) (*store, error) {
	table := make([]byte, slotsPerRank*slotSize)
	readable, err := job.Register(table, xnic.RemoteRead)
	if err != nil {
		return nil, err
	}
	writable, err := job.Register(table, xnic.RemoteWrite)
	if err != nil {
		return nil, err
	}
	s := &store{job: job, writable: writable}
	handles := make([]byte, job.Size()*len(readable))
	if err := job.Allgather(ctx, readable[:], handles); err != nil {
		return nil, err
	}
	for rank := range job.Size() {
		s.tables = append(s.tables, xnic.Handle(handles[rank*len(readable):]))
	}
	return s, nil
}

// home returns the rank that owns a key, and the slot at which the search for it starts.
func (s *store) home(key string) (rank, index int) {
	hash := int(crc32.ChecksumIEEE([]byte(key)))
	return hash % s.job.Size(), hash / s.job.Size() % slotsPerRank
}

// read fetches a slot. A remote read is not atomic: one that overlaps a write can return
// a part of each value. The checksum tells, and the slot is read again.
func (s *store) read(ctx context.Context, at xnic.Remote, into *slot) error {
	for ctx.Err() == nil {
		if err := s.job.Get(ctx, at, into[:]); err != nil || !into.torn() {
			return err
		}
	}
	return ctx.Err()
}

// find reads the slot that holds key, or else the empty one where it belongs.
func (s *store) find(ctx context.Context, key string, into *slot) (xnic.Remote, error) {
	rank, first := s.home(key)
	for i := range slotsPerRank {
		at := xnic.Remote{Peer: rank, Handle: s.tables[rank], Offset: (first + i) % slotsPerRank * slotSize}
		if err := s.read(ctx, at, into); err != nil || into.empty() || into.key() == key {
			return at, err
		}
	}
	return xnic.Remote{}, errFull
}

func (s *store) get(ctx context.Context, key string) (value []byte, found bool, err error) {
	var entry slot
	_, err = s.find(ctx, key, &entry)
	switch {
	case errors.Is(err, errFull):
		return nil, false, nil
	case err != nil:
		return nil, false, err
	}
	return entry.value(), !entry.empty(), nil
}

// set returns once every rank's get would see the value.
func (s *store) set(ctx context.Context, key string, value []byte) error {
	entry, err := newSlot(key, value)
	if err != nil {
		return err
	}
	owner, _ := s.home(key)
	if err := s.job.Send(ctx, owner, setTag, entry[:]); err != nil {
		return err
	}
	var reply [1]byte
	_, err = s.job.Recv(ctx, owner, replyTag, reply[:])
	if err == nil && reply[0] == full {
		return errFull
	}
	return err
}

// serve applies the sets of this rank's keys, until ctx ends or the job fails.
func (s *store) serve(ctx context.Context) error {
	var entry slot
	for {
		from, err := s.job.Recv(ctx, xnic.AnyPeer, setTag, entry[:])
		if err != nil {
			return err
		}
		reply := []byte{stored}
		err = s.write(ctx, &entry)
		if errors.Is(err, errFull) {
			reply[0] = full
		} else if err != nil {
			return err
		}
		if err := s.job.Send(ctx, from.Peer, replyTag, reply); err != nil {
			return err
		}
	}
}

// write goes through xnic, though the table is ours. A plain copy would be a data race
// with the goroutine that answers other ranks' reads.
func (s *store) write(ctx context.Context, entry *slot) error {
	at, err := s.find(ctx, entry.key(), new(slot))
	if err != nil {
		return err
	}
	at.Handle = s.writable
	return s.job.Put(ctx, at, entry[:])
}
