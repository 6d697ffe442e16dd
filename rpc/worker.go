package rpc

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/xnic-net/xnic/internal/observe"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto/call"
)

// A worker is a goroutine of a dispatcher.
type worker struct {
	*dispatcher
	wake chan struct{}
	now  time.Duration // as last read

	// The rest describe the call at hand.
	handling bool // the handler is running
	request  *call.Request
	method   *method
	ctx      *callContext
	outcome  call.Outcome
	reply    []byte
}

func newWorker(d *dispatcher) *worker { return &worker{dispatcher: d, wake: make(chan struct{}, 1)} }

func (w *worker) unpark() { w.wake <- struct{}{} }

func (w *worker) run() {
	w.driver.Lock()
	defer w.exit()
	w.now = w.driver.Now()
	for !w.stopped {
		w.request = w.calls.Next(w.now)
		switch {
		case w.request != nil:
			w.serve()
			continue
		case w.leader == nil:
			w.lead()
		case len(w.parked) == maxParked:
			w.driver.Push()
			return
		default:
			w.park()
		}
		w.now = w.driver.Now()
	}
}

// exit also answers for a handler that has called runtime.Goexit, and so has left the lock released.
func (w *worker) exit() {
	if w.handling {
		w.driver.Lock()
		w.outcome = call.Panicked
		w.reply = []byte("it called runtime.Goexit")
		w.answer(0)
	}
	w.available--
	w.ensureWorker()
	w.driver.Unlock()
}

func (w *worker) lead() {
	w.leader = w.driver.NewWaiter(context.Background(), progress.Never)
	w.driver.Block(w.leader)
	w.leader = nil
}

func (w *worker) park() {
	w.available--
	w.parked = append(w.parked, w)
	w.driver.SendHeld()
	w.driver.Unlock()
	<-w.wake
	w.driver.Lock()
}

func (w *worker) serve() {
	r := w.request
	w.method = w.methods.find(w.server.handlers.Load(), r.Method)
	if w.method == nil {
		w.request = nil
		w.count(observe.OtherMethod, observe.UnknownMethod, 0)
		r.Reply(call.UnknownMethod, nil, false)
		w.driver.Push()
		return
	}
	w.ctx = w.callerOf(r.Peer()).newContext(r.Deadline)
	r.Canceler = w.ctx
	w.running++
	w.available--
	if w.method.mayBeSlow() {
		w.driver.SendHeld()
		w.ensureWorker()
		w.now = w.driver.Now() // The handler must not be blamed for the time that this took.
	}
	room := min(w.method.replySize, w.memory/4/w.running)
	w.driver.Unlock()

	w.handling = true
	w.handle(r.Data(), r.Scratch(room))
	w.handling = false
	start := w.now
	w.now = w.driver.Now()
	w.driver.Lock()
	w.answer(w.now - start)
	w.now = w.driver.Now()
}

// handle runs the handler, without the lock.
func (w *worker) handle(request, reply []byte) {
	defer w.recoverHandler()
	var err error
	// A handler that appends to its request must not write to what follows that in a recycled buffer.
	w.reply, err = w.method.handler(w.ctx, request[:len(request):len(request)], reply)
	w.outcome = call.OK
	if err != nil {
		w.outcome = call.Failed
		w.reply = []byte(err.Error())
	}
}

func (w *worker) recoverHandler() {
	value := recover()
	if value == nil {
		return
	}
	w.outcome = call.Panicked
	w.reply = fmt.Append(nil, value)
	if logger := w.server.Logger; logger != nil {
		logger.Error("rpc: a handler panicked", "method", string(w.request.Method), "caller", w.ctx.caller.addr,
			"value", string(w.reply), "stack", string(debug.Stack()))
	}
}

func (w *worker) count(method string, outcome observe.Outcome, took time.Duration) {
	if observe.Counting() {
		w.served.Add(method, outcome, took)
	}
}

func (w *worker) answer(took time.Duration) {
	w.running--
	w.available++
	w.method.onRun(took, len(w.reply))
	w.count(w.method.name, runOutcome(w.outcome), took)
	w.ctx.end()
	// A reply waits for the next, so that they share a packet. The next handler may be slow, but then the
	// background goroutine sends it.
	held := w.driver.Gathers(w.calls.Ready())
	w.request.Reply(w.outcome, w.reply, held)
	w.request = nil
	w.reply = nil
	w.ctx = nil
	w.driver.Answered(held)
}
