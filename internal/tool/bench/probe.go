package bench

import (
	"fmt"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/model/fit"
)

// A drill is a pattern of messages that the model is fitted to.
type drill int64

const (
	noMore    drill = iota
	pingPong        // gives half a round trip
	swap            // both send at once
	sendCall        // a ping-pong, of which only the send is timed
	lateRecv        // the same for the receive, which starts once the reply has arrived
	oneStream       // blocking sends, and one reply at the end
)

// maxRepeats bounds a batch, and the times that are kept of it.
const maxRepeats = 1 << 14

// A prober is one end of the drills. The client orders each batch.
type prober struct {
	*endpointTransport
	out, in  []byte
	duration time.Duration // of a batch
	pause    time.Duration // before a late receive
}

func newProber(t *endpointTransport, duration time.Duration) *prober {
	p := &prober{endpointTransport: t, out: make([]byte, fit.Longest), in: make([]byte, fit.Longest), duration: duration}
	for i := range p.out {
		p.out[i] = byte(i) // untouched pages are all one page, which is always in the cache
	}
	return p
}

func (p *prober) serve() error {
	for order := make([]int64, 3); ; {
		if err := p.receive(xnic.Bytes(order)); err != nil {
			return err
		}
		d, size, repeats := drill(order[0]), order[1], order[2]
		if d == noMore {
			return nil
		} else if size < 0 || size > fit.Longest {
			return fmt.Errorf("the client asks for %d bytes; both ends must run the same release of xnic", size)
		}
		for left := repeats; left > 0; left-- {
			if err := p.answer(d, int(size), left == 1); err != nil {
				return err
			}
		}
	}
}

func (p *prober) answer(d drill, size int, last bool) error {
	if d == swap {
		return p.swap(size)
	}
	switch err := p.receive(p.in[:size]); {
	case err != nil || d == oneStream && !last:
		return err
	case d == oneStream:
		return p.send(nil)
	}
	return p.send(p.out[:size])
}

func (p *prober) swap(size int) error {
	sending := p.endpoint.StartSend(p.peer, dataTag, p.out[:size])
	return xnic.WaitAll(p.ctx, sending, p.endpoint.StartRecv(p.peer, dataTag, p.in[:size]))
}

// measure returns one round of all drills.
func (p *prober) measure() (m fit.Measurements, err error) {
	run := func(d drill, size int) (ns float64) {
		if err == nil {
			ns, err = p.run(d, size)
		}
		return ns
	}
	for _, size := range fit.Sizes() {
		m.OneWay, m.Exchange = append(m.OneWay, run(pingPong, size)), append(m.Exchange, run(swap, size))
	}
	p.pause = time.Duration(8 * m.OneWay[0])
	m.Send, m.Receive = run(sendCall, 8), run(lateRecv, 8)
	m.Gap, m.LongGap = run(oneStream, 8), run(oneStream, fit.Longest)
	return m, err
}

func (p *prober) finish() error { return p.send(xnic.Bytes([]int64{int64(noMore), 0, 0})) }

// run doubles the batch until one lasts long enough. Those before it are the warm-up.
func (p *prober) run(d drill, size int) (float64, error) {
	for repeats := 1; ; repeats *= 2 {
		started := time.Now()
		ns, err := p.batch(d, size, repeats)
		if err != nil || repeats == maxRepeats || repeats > 1 && time.Since(started) > p.duration/2 {
			return max(ns, 1), err
		}
	}
}

func (p *prober) batch(d drill, size, repeats int) (float64, error) {
	if err := p.send(xnic.Bytes([]int64{int64(d), int64(size), int64(repeats)})); err != nil {
		return 0, err
	}
	times, started := make([]float64, repeats), time.Now()
	for i := range times {
		took, err := p.once(d, size)
		if err != nil {
			return 0, err
		}
		times[i] = float64(took)
	}
	switch d {
	case oneStream:
		err := p.receive(nil)
		return float64(time.Since(started)) / float64(repeats), err
	case swap:
		// The ends may take turns to wait, which two in a row even out.
		for i := range repeats / 2 {
			times[i] = (times[2*i] + times[2*i+1]) / 2
		}
		times = times[:max(1, repeats/2)]
	}
	return middle(times), nil
}

func (p *prober) once(d drill, size int) (time.Duration, error) {
	if d == oneStream {
		return 0, p.send(p.out[:size])
	}
	started := time.Now()
	if d == swap {
		err := p.swap(size)
		return time.Since(started), err
	}
	if err := p.send(p.out[:size]); err != nil {
		return 0, err
	}
	switch d {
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
	return middle(times)
}
