package xnic_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/xnic-net/xnic"
)

// must keeps the examples short. A real program handles its errors.
func must[T any](value T, err error) T {
	ensure(err)
	return value
}

func ensure(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Two endpoints play ping-pong. On two hosts, each would name the address of its own
// interface, and leave Key empty to read the file that XNIC_KEY_FILE names.
func Example() {
	ctx := context.Background()
	config := xnic.Config{Addr: "127.0.0.1:0", Key: xnic.NewKey()}
	alice := must(xnic.Open(config))
	bob := must(xnic.Open(config))
	defer alice.Close()
	defer bob.Close()
	const tag = 7
	buf := make([]byte, 64)

	peer := must(alice.Connect(ctx, bob.Addr()))
	ensure(alice.Send(ctx, peer, tag, []byte("ping")))

	status := must(bob.Recv(ctx, xnic.AnyPeer, tag, buf))
	fmt.Printf("bob got %s\n", buf[:status.Len])
	ensure(bob.Send(ctx, status.Peer, tag, []byte("pong")))

	status = must(alice.Recv(ctx, peer, tag, buf))
	fmt.Printf("alice got %s\n", buf[:status.Len])
	// Output:
	// bob got ping
	// alice got pong
}

// A server claims each request to learn its length, and answers whoever sent it.
func Example_server() {
	ctx := context.Background()
	key := xnic.NewKey()
	server := must(xnic.Open(xnic.Config{Addr: "127.0.0.1:0", Key: key, MaxPeers: 100, MaxMessageSize: 1 << 20}))
	defer server.Close()
	answer := func(request xnic.Status) {
		text := make([]byte, request.Len)
		_, err := server.StartRecvClaimed(request.Claim, text).Wait(ctx)
		if err == nil {
			err = server.Send(ctx, request.Peer, request.Tag, []byte(strings.ToUpper(string(text))))
		}
		if err != nil {
			log.Print(err) // one client's failure is not the server's
		}
	}
	go func() {
		for {
			request, err := server.StartClaim(xnic.Match{Peer: xnic.AnyPeer, Tag: xnic.AnyTag}).Wait(ctx)
			if err != nil {
				return // the endpoint has closed
			}
			go answer(request)
		}
	}()

	client := must(xnic.Open(xnic.Config{Addr: "127.0.0.1:0", Key: key}))
	defer client.Close()
	peer := must(client.Connect(ctx, server.Addr()))
	reply := make([]byte, 64)
	ensure(client.Send(ctx, peer, 1, []byte("hello")))
	status := must(client.Recv(ctx, peer, 1, reply))
	fmt.Printf("%s\n", reply[:status.Len])
	fmt.Println("too large:", errors.Is(client.Send(ctx, peer, 2, make([]byte, 2<<20)), xnic.ErrLimit))
	// Output:
	// HELLO
	// too large: true
}

// A client gives each call a tag of its own. When a call times out it abandons the
// receive, which then swallows the late reply.
func Example_deadline() {
	ctx := context.Background()
	config := xnic.Config{Addr: "127.0.0.1:0", Key: xnic.NewKey()}
	client := must(xnic.Open(config))
	server := must(xnic.Open(config))
	defer client.Close()
	defer server.Close()
	peer := must(client.Connect(ctx, server.Addr()))

	const call = 1
	reply := client.StartRecv(peer, call, make([]byte, 64))
	ensure(client.Send(ctx, peer, call, []byte("question")))
	if _, err := reply.WaitUntil(time.Now().Add(10 * time.Millisecond)); errors.Is(err, context.DeadlineExceeded) {
		reply.Abandon()
		fmt.Println("timed out")
	}

	request := must(server.Recv(ctx, xnic.AnyPeer, xnic.AnyTag, make([]byte, 64)))
	ensure(server.Send(ctx, request.Peer, request.Tag, []byte("late answer")))
	ensure(server.Flush(ctx, request.Peer))
	fmt.Println("messages left over:", client.Stats().Messages.Queued)
	// Output:
	// timed out
	// messages left over: 0
}

// An event loop hands its requests to Poll, which never sleeps. Here each cookie is
// the index of a buffer.
func Example_eventLoop() {
	endpoint := must(xnic.Open(xnic.Config{Addr: "127.0.0.1:0", Key: xnic.NewKey()}))
	defer endpoint.Close()
	var buffers [3][16]byte
	for i := range buffers {
		endpoint.StartRecv(xnic.AnyPeer, xnic.AnyTag, buffers[i][:]).Notify(uint64(i))
	}
	for _, word := range []string{"one", "two", "three"} {
		ensure(endpoint.Send(context.Background(), endpoint.Self(), 0, []byte(word)))
	}

	var completions [8]xnic.Completion
	for pending := len(buffers); pending > 0; {
		for _, c := range completions[:endpoint.Poll(completions[:])] {
			ensure(c.Err)
			fmt.Printf("buffer %d: %s\n", c.Cookie, buffers[c.Cookie][:c.Status.Len])
			pending--
		}
	}
	// Output:
	// buffer 0: one
	// buffer 1: two
	// buffer 2: three
}

// Three ranks in a row swap the cells at their edges. NoPeer stands beyond the ends
// of the row, so that every rank runs the same code.
func Example_halo() {
	ctx := context.Background()
	config := xnic.Config{Addr: "127.0.0.1:0", Key: xnic.NewKey()}
	var ranks [3]*xnic.Endpoint
	for i := range ranks {
		ranks[i] = must(xnic.Open(config))
		defer ranks[i].Close()
	}
	neighbour := func(e *xnic.Endpoint, rank int) int {
		if rank < 0 || rank >= len(ranks) {
			return xnic.NoPeer
		}
		return must(e.AddPeer(ctx, ranks[rank].Addr()))
	}

	rows := [][]float64{{0, 1, 2, 0}, {0, 3, 4, 0}, {0, 5, 6, 0}}
	var group sync.WaitGroup
	for rank, e := range ranks {
		group.Go(func() {
			row := rows[rank]
			left := neighbour(e, rank-1)
			right := neighbour(e, rank+1)
			ensure(xnic.WaitAll(ctx,
				e.StartRecv(left, 0, xnic.Bytes(row[0:1])), e.StartRecv(right, 0, xnic.Bytes(row[3:4])),
				e.StartSend(left, 0, xnic.Bytes(row[1:2])), e.StartSend(right, 0, xnic.Bytes(row[2:3])),
			))
		})
	}
	group.Wait()
	fmt.Println(rows)
	// Output: [[0 1 2 3] [2 3 4 5] [4 5 6 0]]
}
