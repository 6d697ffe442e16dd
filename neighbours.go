package xnic

import (
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto"
)

// meetNeighbours has the stack reach endpoints on this host through shared memory.
// If it cannot, the device reaches them, and Info says why.
func (e *Endpoint) meetNeighbours(stack *proto.Stack, config *Config) {
	if config.Device == DeviceUDP || config.aloof {
		e.info.WhyNoSharedMemory = "the UDP device was asked for"
		return
	}
	neighbours, err := shm.NewConnector(e.hub, shm.Config{
		Addr: stack.Addr(), Key: config.Key, Trusted: config.Protection == Trusted,
		MaxRecord: stack.MaxRecord(), Channels: &stack.Channels, Accept: stack.Accept,
	})
	if err != nil {
		e.info.WhyNoSharedMemory = err.Error()
		return
	}
	e.neighbours, stack.Local = neighbours, neighbours
}
