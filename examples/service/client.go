package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/rpc"
)

func runClient(addr, server string, calls int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ep, err := xnic.Open(xnic.Config{Addr: addr})
	if err != nil {
		return err
	}
	err = measure(ctx, rpc.NewClient(ep, server), calls)
	log.Print(ep.Info()) // On a wildcard address, the device is known only once there has been a peer.
	return errors.Join(err, ep.Close())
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
