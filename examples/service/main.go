// Command service is a server on package rpc, and a client that checks and times its replies.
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
	"github.com/xnic-net/xnic/rpc"
)

const (
	method     = "upper"
	maxRequest = 1024
	timeout    = 10 * time.Second // for a call, and for the last calls at a shutdown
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
	ep, err := xnic.Open(xnic.Config{Addr: addr})
	if err != nil {
		return err
	}
	log.Print(ep.Info())
	if server == "" {
		err = serve(ctx, ep)
	} else {
		err = measure(ctx, rpc.NewClient(ep, server), calls)
	}
	return errors.Join(err, ep.Close())
}

// upper answers a request in capitals.
func upper(_ context.Context, request, reply []byte) ([]byte, error) {
	return append(reply, bytes.ToUpper(request)...), nil
}

// serve serves until ctx ends, and then finishes the calls that it has taken.
func serve(ctx context.Context, ep *xnic.Endpoint) error {
	server := rpc.NewServer()
	server.MaxRequestSize = maxRequest
	server.Handle(method, upper)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(ep) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return server.Shutdown(grace)
}

// call makes one call, whose deadline also reaches the handler. It appends the answer to reply.
func call(ctx context.Context, client *rpc.Client, request, reply []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return client.Call(ctx, method, request, reply)
}

// measure times each call. The first one's time includes the dial.
func measure(ctx context.Context, client *rpc.Client, calls int) error {
	var times []time.Duration
	buf := make([]byte, maxRequest)
	for id := range calls {
		request := fmt.Appendf(nil, "hello %d", id)
		start := time.Now()
		answer, err := call(ctx, client, request, buf[:0])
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
