package bench

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"time"

	"github.com/xnic-net/xnic"
)

// mpi/pairs.c uses the same lengths of a burst, and the same time for the computation after it.
var burstLengths = []int{1, 4, 26, 200}

const burstComputation = 5 * time.Millisecond

func burstName(length int) string { return fmt.Sprintf("the last of %d, delay, µs", length) }

// burstsOfEachLength fills the set duration.
func (w *worker) burstsOfEachLength() int {
	return int(w.Duration/burstComputation)/len(burstLengths) + 1
}

func measureBursts(w *worker) (any, error) {
	runtime.GOMAXPROCS(w.Load.Procs)
	var quantities []Quantity
	for _, length := range burstLengths {
		var delays []float64
		for range w.burstsOfEachLength() {
			delay, err := w.sendBurst(length)
			if err != nil {
				return nil, err
			}
			delays = append(delays, 1e6*delay.Seconds())
		}
		quantities = append(quantities, Quantity{burstName(length), median(delays)})
	}
	return quantities, nil
}

// sendBurst returns the time from the call that sent the last message until the server had it.
// Lab hosts share a clock. The server is awake for the next burst, since it has just answered.
func (w *worker) sendBurst(length int) (time.Duration, error) {
	w.conn.setTimeout(baseTimeout)
	message := binary.BigEndian.AppendUint64(nil, uint64(length))
	requests := make([]xnic.Request, length)
	var last time.Time
	for i := range length {
		last = time.Now()
		if w.Load.StartSend && w.sessions != nil {
			requests[i] = w.sessions[0].endpoint.StartSend(w.sessions[0].peer, dataTag, message)
		} else if err := w.conn.send(message); err != nil {
			return 0, err
		}
	}
	for time.Since(last) < burstComputation {
		continue // The computation neither blocks nor calls the transport.
	}
	if err := xnic.WaitAll(w.ctx, requests...); err != nil {
		return 0, err
	}
	_, err := roundTrip(w.conn, message)
	return time.Duration(int64(binary.BigEndian.Uint64(message)) - last.UnixNano()), err
}

// serveBursts answers the message after each burst with the time at which the burst was complete.
func serveBursts(w *worker) error {
	t := w.conn
	message := make([]byte, wordSize)
	for _, length := range burstLengths {
		for range w.burstsOfEachLength() {
			t.setTimeout(baseTimeout)
			if err := each([][]byte{message}, length, t.receive); err != nil {
				return err
			}
			arrived := binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixNano()))
			if binary.BigEndian.Uint64(message) != uint64(length) {
				return errCorrupt
			}
			if err := t.receive(message); err != nil {
				return err
			}
			if err := t.send(arrived); err != nil {
				return err
			}
		}
	}
	return serveCommands(w)
}
