package bench

import (
	"fmt"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/model/fit"
)

// A pattern is a sequence of messages that the model is fitted to.
type pattern int64

const (
	noMore    pattern = iota
	pingPong          // gives half a round trip
	exchange          // both send at once
	sendCall          // a ping-pong, of which only the send is timed
	lateRecv          // the same for the receive, which starts once the reply has arrived
	oneStream         // blocking sends, and one reply at the end
)

// maxRepeats bounds a batch, and the times that are kept of it.
const maxRepeats = 1 << 14

// A prober is one end of the patterns. The client requests each batch.
type prober struct {
	*endpointTransport
	out, in  []byte
	duration time.Duration // of a batch
	pause    time.Duration // before a late receive
}

func newProber(t *endpointTransport, duration time.Duration) *prober {
	p := &prober{endpointTransport: t, out: make([]byte, fit.Longest), in: make([]byte, fit.Longest), duration: duration}
	for i := range p.out {
		p.out[i] = byte(i) // Untouched pages all map to one page, which would always be in the cache.
	}
	return p
}

func (p *prober) serve() error {
	request := make([]int64, 3)
	for {
		if err := p.receive(xnic.Bytes(request)); err != nil {
			return err
		}
		kind := pattern(request[0])
		size := request[1]
		if kind == noMore {
			return nil
		} else if size < 0 || size > fit.Longest {
			return fmt.Errorf("the client asks for %d bytes; both ends must run the same release of xnic", size)
		}
		for left := request[2]; left > 0; left-- {
			if err := p.answer(kind, int(size), left == 1); err != nil {
				return err
			}
		}
	}
}

func (p *prober) answer(kind pattern, size int, last bool) error {
	if kind == exchange {
		return p.exchange(size)
	}
	err := p.receive(p.in[:size])
	switch {
	case err != nil || kind == oneStream && !last:
		return err
	case kind == oneStream:
		return p.send(nil)
	}
	return p.send(p.out[:size])
}

func (p *prober) exchange(size int) error {
	sending := p.endpoint.StartSend(p.peer, dataTag, p.out[:size])
	return xnic.WaitAll(p.ctx, sending, p.endpoint.StartRecv(p.peer, dataTag, p.in[:size]))
}

// measure returns one round of all patterns.
func (p *prober) measure() (m fit.Measurements, err error) {
	run := func(kind pattern, size int) (ns float64) {
		if err == nil {
			ns, err = p.run(kind, size)
		}
		return ns
	}
	for _, size := range fit.Sizes() {
		m.OneWay = append(m.OneWay, run(pingPong, size))
		m.Exchange = append(m.Exchange, run(exchange, size))
	}
	p.pause = time.Duration(8 * m.OneWay[0])
	m.Send = run(sendCall, 8)
	m.Receive = run(lateRecv, 8)
	m.Gap = run(oneStream, 8)
	m.LongGap = run(oneStream, fit.Longest)
	return m, err
}

func (p *prober) finish() error { return p.send(xnic.Bytes([]int64{int64(noMore), 0, 0})) }

// run doubles the batch until one lasts long enough. Those before it are the warm-up.
func (p *prober) run(kind pattern, size int) (float64, error) {
	for repeats := 1; ; repeats *= 2 {
		started := time.Now()
		ns, err := p.batch(kind, size, repeats)
		if err != nil || repeats == maxRepeats || repeats > 1 && time.Since(started) > p.duration/2 {
			return max(ns, 1), err
		}
	}
}

func (p *prober) batch(kind pattern, size, repeats int) (float64, error) {
	if err := p.send(xnic.Bytes([]int64{int64(kind), int64(size), int64(repeats)})); err != nil {
		return 0, err
	}
	times := make([]float64, repeats)
	started := time.Now()
	for i := range times {
		took, err := p.once(kind, size)
		if err != nil {
			return 0, err
		}
		times[i] = float64(took)
	}
	switch kind {
	case oneStream:
		err := p.receive(nil)
		return float64(time.Since(started)) / float64(repeats), err
	case exchange:
		// The ends may take turns to wait, which two in a row even out.
		for i := range repeats / 2 {
			times[i] = (times[2*i] + times[2*i+1]) / 2
		}
		times = times[:max(1, repeats/2)]
	}
	return median(times), nil
}

func (p *prober) once(kind pattern, size int) (time.Duration, error) {
	if kind == oneStream {
		return 0, p.send(p.out[:size])
	}
	started := time.Now()
	if kind == exchange {
		err := p.exchange(size)
		return time.Since(started), err
	}
	if err := p.send(p.out[:size]); err != nil {
		return 0, err
	}
	switch kind {
	case sendCall:
		took := time.Since(started)
		return took, p.receive(p.in[:size])
	case lateRecv:
		for due := started.Add(p.pause); started.Before(due); {
			started = time.Now()
		}
		err := p.receive(p.in[:size])
		return time.Since(started), err
	}
	err := p.receive(p.in[:size])
	return time.Since(started) / 2, err
}

// copyPerByte returns the nanoseconds to copy a byte, in blocks that outgrow the nearest caches.
func (p *prober) copyPerByte() float64 {
	const size = 1 << 20
	times := make([]float64, 15)
	for i := range times {
		started := time.Now()
		copy(p.in, p.out[:size])
		times[i] = float64(max(time.Since(started), 1)) / size
	}
	return median(times)
}
