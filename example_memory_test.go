package xnic_test

import (
	"context"
	"fmt"

	"github.com/xnic-net/xnic"
)

// A writer reserves a place in its peer's log, fills it, and then says so.
func ExampleEndpoint_Register() {
	ctx := context.Background()
	config := xnic.Config{Addr: "127.0.0.1:0", Key: xnic.NewKey()}
	owner := must(xnic.Open(config))
	writer := must(xnic.Open(config))
	defer owner.Close()
	defer writer.Close()
	const tag, header = 1, 8

	words := make([]uint64, 64) // the first counts the bytes in use
	memory := xnic.Bytes(words)
	handle := must(owner.Register(memory, xnic.RemoteRead|xnic.RemoteWrite))
	ensure(owner.Send(ctx, must(owner.Connect(ctx, writer.Addr())), tag, handle[:]))

	var count xnic.Remote
	count.Peer = must(writer.Recv(ctx, xnic.AnyPeer, tag, count.Handle[:])).Peer
	for _, entry := range []string{"written ", "remotely"} {
		place := count
		place.Offset = header + int(must(writer.FetchAdd(ctx, count, uint64(len(entry)))))
		ensure(writer.Put(ctx, place, []byte(entry)))
	}
	ensure(writer.Send(ctx, count.Peer, tag, nil))

	// The accesses completed before that send, so after this receive they can be read.
	must(owner.Recv(ctx, xnic.AnyPeer, tag, nil))
	fmt.Printf("%s\n", memory[header:][:words[0]])
	ensure(owner.Deregister(handle))
	// Output: written remotely
}

// A message is built in the packet that carries it, and read in the frame that brings it.
func ExampleEndpoint_Borrow() {
	ctx := context.Background()
	config := xnic.Config{Addr: "127.0.0.1:0", Key: xnic.NewKey()}
	alice := must(xnic.Open(config))
	bob := must(xnic.Open(config))
	defer alice.Close()
	defer bob.Close()
	to := xnic.Envelope{Peer: must(alice.Connect(ctx, bob.Addr())), Tag: 7}
	recv := bob.StartRecvLoan(xnic.Match{Peer: xnic.AnyPeer, Tag: to.Tag})

	loan, memory := alice.Borrow()
	message := fmt.Appendf(memory[:0], "reading %d", 42)
	must(alice.StartSendLoan(to, loan, len(message)).Wait(ctx))

	status := must(recv.Wait(ctx))
	fmt.Printf("%s\n", bob.LoanBytes(status.Loan))
	bob.Return(status.Loan)
	// Output: reading 42
}
