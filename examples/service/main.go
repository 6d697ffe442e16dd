// Command service is a request-and-reply server, and a client that checks and times its
// replies.
//
//	xnic keygen -o key && export XNIC_KEY_FILE=key
//	service 10.0.0.1:7400                      # serves until interrupted
//	service -n 10000 10.0.0.2:0 10.0.0.1:7400  # calls it, and prints a histogram
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/xnic-net/xnic"
)

const (
	maxMessage = 1024
	timeout    = 10 * time.Second // how long each side waits for the other
)

func main() {
	log.SetFlags(0)
	calls := flag.Int("n", 10000, "how many calls the client makes")
	flag.Parse()
	if flag.NArg() < 1 || flag.NArg() > 2 || *calls < 1 {
		log.Fatal("usage: service [-n CALLS] ADDR [SERVER]")
	}
	if err := run(flag.Arg(0), flag.Arg(1), *calls); err != nil {
		log.Fatal(err)
	}
}

func run(addr, server string, calls int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ep, err := xnic.Open(xnic.Config{Addr: addr, MaxMessageSize: maxMessage})
	if err != nil {
		return err
	}
	log.Print(ep.Info())
	if server == "" {
		err = serve(ctx, ep)
	} else {
		err = measure(ctx, ep, server, calls)
	}
	return errors.Join(err, ep.Close())
}

// serve answers each request in capitals, under the tag that it came with.
func serve(ctx context.Context, ep *xnic.Endpoint) error {
	buf := make([]byte, maxMessage)
	for {
		request, err := ep.Recv(ctx, xnic.AnyPeer, xnic.AnyTag, buf)
		if err == nil {
			err = reply(ep, request, bytes.ToUpper(buf[:request.Len]))
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && request.Peer == xnic.AnyPeer:
			return err
		case err != nil:
			log.Print(err) // One client's trouble is not the server's.
		}
	}
}

// reply evicts a client that takes no more replies, since it holds up the others.
func reply(ep *xnic.Endpoint, to xnic.Status, data []byte) error {
	send := ep.StartSend(to.Peer, to.Tag, data)
	_, err := send.WaitUntil(time.Now().Add(timeout))
	if errors.Is(err, context.DeadlineExceeded) {
		send.Abandon()
		return errors.Join(fmt.Errorf("%s takes no replies", ep.PeerAddr(to.Peer)), ep.Evict(to.Peer))
	}
	return err
}

// call sends a request and returns the reply, in buf. Each call needs an id of its own,
// so that a late reply is never taken for another's.
func call(ep *xnic.Endpoint, server int, id uint64, request, buf []byte) ([]byte, error) {
	deadline := time.Now().Add(timeout)
	recv := ep.StartRecv(server, id, buf) // Posted first, so that the reply lands in buf.
	send := ep.StartSend(server, id, request)
	if _, err := send.WaitUntil(deadline); err != nil {
		send.Abandon()
		recv.Abandon()
		return nil, err
	}
	status, err := recv.WaitUntil(deadline)
	if err != nil {
		recv.Abandon() // It swallows the reply, should that still come.
		return nil, err
	}
	return buf[:status.Len], nil
}

func measure(ctx context.Context, ep *xnic.Endpoint, addr string, calls int) error {
	server, err := ep.Connect(ctx, addr)
	if err != nil {
		return err
	}
	var times []time.Duration
	buf := make([]byte, maxMessage)
	for id := range uint64(calls) {
		if err := ctx.Err(); err != nil {
			return err
		}
		request := fmt.Appendf(nil, "hello %d", id)
		start := time.Now()
		answer, err := call(ep, server, id, request, buf)
		times = append(times, time.Since(start))
		if err != nil {
			return fmt.Errorf("call %d: %w", id, err)
		}
		if !bytes.Equal(answer, bytes.ToUpper(request)) {
			return fmt.Errorf("the reply to %q is %q", request, answer)
		}
	}
	fmt.Printf("%d correct replies\n%s", calls, histogram(times))
	return nil
}
