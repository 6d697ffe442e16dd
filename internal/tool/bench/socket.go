package bench

import (
	"bufio"
	"io"
	"net"
	"time"
)

// A socketTransport is TCP as most Go programs use it: each call blocks in the runtime's poller.
type socketTransport struct {
	net.Conn
	reader *bufio.Reader
}

func newSocketTransport(conn net.Conn) socketTransport {
	return socketTransport{Conn: conn, reader: bufio.NewReaderSize(conn, directRead)}
}

// runSocket runs the workload over blocking TCP.
func runSocket(w *worker) error {
	conn, err := connectTCP(&w.task, w.announce)
	if err != nil {
		return err
	}
	defer conn.Close()
	w.socket = conn
	return w.runWorkload(newSocketTransport(conn))
}

func (t socketTransport) send(message []byte) error {
	_, err := t.Write(message)
	return err
}

func (t socketTransport) receive(message []byte) error {
	_, err := io.ReadFull(t.reader, message)
	return err
}

func (t socketTransport) sendStream(window [][]byte, times int) error {
	return sendOverTCP(t, window, times)
}

func (t socketTransport) receiveStream(window [][]byte, times int) error {
	return receiveOverTCP(t, window, times)
}

// setTimeout leaves it to the next call to report a closed connection.
func (t socketTransport) setTimeout(limit time.Duration) { _ = t.SetDeadline(time.Now().Add(limit)) }

func (t socketTransport) traffic() Traffic { return Traffic{} }
