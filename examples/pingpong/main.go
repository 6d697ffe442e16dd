// Command pingpong is the smallest xnic service, and its client.
//
//	xnic keygen -o key && export XNIC_KEY_FILE=key
//	pingpong 10.0.0.1:7400                   # serves until interrupted
//	pingpong 10.0.0.2:0 10.0.0.1:7400 hello  # prints HELLO
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/xnic-net/xnic"
)

const (
	maxText     = 1 << 16
	questionTag = 1
	answerTag   = 2
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 && len(os.Args) != 4 {
		log.Fatal("usage: pingpong ADDR [SERVER TEXT]")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(addr string, args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	endpoint, err := xnic.Open(xnic.Config{Addr: addr, MaxMessageSize: maxText})
	if err != nil {
		return err
	}
	log.Print(endpoint.Info())
	if len(args) == 0 {
		err = serve(ctx, endpoint)
	} else {
		err = ask(ctx, endpoint, args[0], args[1])
	}
	return errors.Join(err, endpoint.Close())
}

func serve(ctx context.Context, endpoint *xnic.Endpoint) error {
	buf := make([]byte, maxText)
	for {
		status, err := endpoint.Recv(ctx, xnic.AnyPeer, questionTag, buf)
		if err == nil {
			err = endpoint.Send(ctx, status.Peer, answerTag, bytes.ToUpper(buf[:status.Len]))
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && status.Peer == xnic.AnyPeer:
			return err
		case err != nil:
			log.Print(err) // one client's trouble is not the server's
		}
	}
}

func ask(ctx context.Context, endpoint *xnic.Endpoint, addr, text string) error {
	server, err := endpoint.Connect(ctx, addr)
	if err != nil {
		return err
	}
	buf := make([]byte, maxText)
	answer := endpoint.StartRecv(server, answerTag, buf)
	if err := endpoint.Send(ctx, server, questionTag, []byte(text)); err != nil {
		return err
	}
	status, err := answer.Wait(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%s\n", buf[:status.Len])
	return nil
}
