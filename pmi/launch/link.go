package launch

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"
)

// window is how many chunks of one stream may be under way on a link.
const window = 16

// A link joins a node to its parent or to a child.
//
// A chunk of a standard stream is sent only when the receiver has room for it. So the
// receiver can always read on, and no control message waits for a slow consumer.
type link struct {
	ctx   context.Context
	close context.CancelFunc

	outbox   *queue[outgoing]
	inFlight [streams]chan struct{} // a token for each chunk sent and not yet consumed
	inbox    [streams]chan []byte

	heard  atomic.Bool   // since the last heartbeat
	silent time.Duration // belongs to the caller of heartbeat
}

// outgoing is a frame, or a request to say when those before it are written.
type outgoing struct {
	frame
	written chan struct{}
}

func newLink(ctx context.Context, w io.Writer) *link {
	l := &link{outbox: newQueue[outgoing]()}
	l.ctx, l.close = context.WithCancel(ctx)
	for s := range streams {
		l.inFlight[s] = make(chan struct{}, window)
		l.inbox[s] = make(chan []byte, window)
	}
	go l.transmit(bufio.NewWriter(w))
	return l
}

// send never blocks.
func (l *link) send(frames ...frame) {
	for _, f := range frames {
		l.outbox.push(outgoing{frame: f})
	}
}

// flush returns a channel that is closed once everything sent so far is written.
func (l *link) flush() <-chan struct{} {
	written := make(chan struct{})
	l.outbox.push(outgoing{written: written})
	return written
}

// transmit ignores errors, since the reading side sees the same break, after the
// peer's last frames.
func (l *link) transmit(w *bufio.Writer) {
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-l.outbox.ready:
		}
		for _, out := range l.outbox.takeAll() {
			if out.written == nil {
				_ = out.writeTo(w)
				continue
			}
			_ = w.Flush()
			close(out.written)
		}
		_ = w.Flush()
	}
}

// write sends a chunk, which it keeps, once there is room. It reports whether it did.
func (l *link) write(stream kind, chunk []byte) bool {
	select {
	case l.inFlight[stream] <- struct{}{}:
		l.send(frame{kind: stream, body: chunk})
		return true
	case <-l.ctx.Done():
		return false
	}
}

// consume passes on the chunks of a stream, until receive has returned and none is
// left, or until use says no more.
func (l *link) consume(stream kind, use func(chunk []byte) bool) {
	for chunk := range l.inbox[stream] {
		if !use(chunk) {
			return
		}
		l.send(frame{kind: kindCredit, body: []byte{byte(stream)}})
	}
}

// receive reads until an error or kindDone, and hands over the control messages.
func (l *link) receive(r io.Reader, control func(frame)) error {
	defer func() {
		for _, inbox := range l.inbox {
			close(inbox)
		}
	}()
	for {
		f, err := readFrame(r)
		if err != nil {
			return err
		}
		l.heard.Store(true)
		if err := l.route(f, control); err != nil || f.kind == kindDone {
			return err
		}
	}
}

func (l *link) route(f frame, control func(frame)) error {
	switch {
	case f.kind < streams:
		select {
		case l.inbox[f.kind] <- f.body:
		default:
			return errors.New("data sent without credit")
		}
	case f.kind == kindCredit:
		stream := kind(f.body[0])
		if stream >= streams || len(l.inFlight[stream]) == 0 {
			return errors.New("credit for data that was never sent")
		}
		<-l.inFlight[stream]
	case f.kind != kindHeartbeat:
		control(f)
	}
	return nil
}

// heartbeat sends one, and returns for how long the peer has been silent.
func (l *link) heartbeat(tick time.Duration) time.Duration {
	if l.outbox.empty() { // Heartbeats must not pile up for a suspended peer.
		l.send(frame{kind: kindHeartbeat})
	}
	l.silent += tick
	if l.heard.Swap(false) {
		l.silent = 0
	}
	return l.silent
}
