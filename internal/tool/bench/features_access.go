package bench

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/xnic-net/xnic"
)

// regionKey names the server's memory, which holds one window.
const regionKey = 1

func serveAccesses(w *worker) error {
	memory := make([]byte, max(slices.Max(w.Sizes), windowBytes))
	if err := w.sessions[0].endpoint.RegisterKey(regionKey, memory, xnic.RemoteRead|xnic.RemoteWrite); err != nil {
		return err
	}
	return serveCommands(w)
}

// An accessor makes one kind of remote access to the server's memory.
type accessor struct {
	*endpointTransport
	kind Contender
	word uint64 // what the first word holds, once the atomics that have started are done
}

func measureAccesses(w *worker) (any, error) {
	a := &accessor{endpointTransport: w.sessions[0], kind: w.Name}
	figures := make([]Figures, len(w.Sizes))
	for i, size := range w.Sizes {
		if err := a.measure(w.conn, size, &figures[i]); err != nil {
			return nil, fmt.Errorf("at %s: %w", FormatSize(size), err)
		}
	}
	return figures, nil
}

// measure times blocking calls and then a stream, and checks that both ends hold the same bytes.
func (a *accessor) measure(c *client, size int, f *Figures) error {
	idle := command{Op: opCounters, Size: uint32(size)} // The server only waits for the next.
	if _, err := c.call(idle); err != nil {
		return err
	}
	c.randomize(idle.span())
	if err := a.endpoint.Put(a.ctx, a.at(0), c.sent); err != nil {
		return err
	}
	a.word = binary.NativeEndian.Uint64(c.sent)
	if a.kind == Put || a.kind == Get {
		c.randomize(idle.span()) // The ends now differ until the accesses have worked.
	}
	window := idle.window(c.sent)

	var times []time.Duration
	count, _, err := c.repeat(idle, func(count int) error {
		times = slices.Grow(times, count)
		start := time.Now()
		var last time.Duration
		for range count {
			if err := a.call(window[0]); err != nil {
				return err
			}
			now := time.Since(start)
			times = append(times, now-last)
			last = now
		}
		return nil
	})
	if err != nil {
		return err
	}
	times = times[len(times)-count:]
	slices.Sort(times)
	f.P50 = 2 * halfTrip(times, 2)

	count, elapsed, err := c.repeat(idle, func(count int) error { return a.runWindows(window, count, a.start) })
	if err != nil {
		return err
	}
	f.MessageRate = float64(count*len(window)) / elapsed.Seconds()
	f.Bandwidth = f.MessageRate * float64(size)
	return a.verify(c)
}

func (a *accessor) verify(c *client) error {
	if a.kind == FetchAdd || a.kind == CompareAndSwap {
		binary.NativeEndian.PutUint64(c.sent, a.word)
	}
	c.echoed = reserve(c.echoed, len(c.sent))
	if err := a.endpoint.Get(a.ctx, a.at(0), c.echoed); err != nil {
		return err
	}
	if !bytes.Equal(c.sent, c.echoed) {
		return errCorrupt
	}
	return nil
}

func (a *accessor) at(offset int) xnic.Remote {
	return xnic.Remote{Peer: a.peer, Handle: xnic.KeyHandle(regionKey), Offset: offset}
}

func (a *accessor) call(buffer []byte) (err error) {
	switch a.kind {
	case Put:
		return a.endpoint.Put(a.ctx, a.at(0), buffer)
	case Get:
		return a.endpoint.Get(a.ctx, a.at(0), buffer)
	case FetchAdd:
		_, err = a.endpoint.FetchAdd(a.ctx, a.at(0), 1)
	default:
		_, err = a.endpoint.CompareAndSwap(a.ctx, a.at(0), a.word, a.word+1)
	}
	a.word++
	return err
}

// start starts the access for the ith buffer of a window. Pending accesses have no order, so its swaps keep the value.
func (a *accessor) start(i int, buffer []byte) xnic.Request {
	switch a.kind {
	case Put:
		return a.endpoint.StartPut(a.at(i*len(buffer)), buffer)
	case Get:
		return a.endpoint.StartGet(a.at(i*len(buffer)), buffer)
	case FetchAdd:
		a.word++
		return a.endpoint.StartFetchAdd(a.at(0), 1)
	}
	return a.endpoint.StartCompareAndSwap(a.at(0), a.word, a.word)
}
