package xdp_test

import (
	"fmt"
	"log"
	"net"
	"os"
	"time"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/xdp"
)

// This program broadcasts a frame on the interface named by IFACE, and prints the
// first of the same type that it receives. Run it as root on two hosts at once.
func Example() {
	const etherType = 0x88b5
	nic, err := net.InterfaceByName(os.Getenv("IFACE"))
	if err != nil {
		log.Panic(err)
	}
	program, err := bpf.Attach(nic.Index, bpf.Native)
	if err != nil {
		log.Panic(err)
	}
	defer program.Close()
	socket, err := xdp.Open(xdp.Config{Interface: nic.Index})
	if err != nil {
		log.Panic(err)
	}
	defer socket.Close()
	if err := program.Steer(bpf.EtherType(etherType), bpf.Target{FD: socket.FD(), MaxFrame: xdp.MaxReceive}); err != nil {
		log.Panic(err)
	}

	hello := append([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, nic.HardwareAddr...)
	hello = append(append(hello, etherType>>8, etherType&0xff), "hello"...)
	var received [1]xdp.Frame
	for heard := false; !heard; {
		if err := socket.Wait(100 * time.Millisecond); err != nil {
			log.Panic(err)
		}
		heard = socket.Receive(received[:]) > 0
		if frame, ok := socket.Alloc(); ok {
			if err := socket.Send(frame, copy(socket.Bytes(frame), hello)); err != nil {
				log.Panic(err)
			}
		}
		socket.Flush()
	}
	frame := socket.Bytes(received[0])
	fmt.Printf("%s from %v\n", frame[14:19], net.HardwareAddr(frame[6:12]))
	socket.Release(received[0])
}
