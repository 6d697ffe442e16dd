package rendezvous

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
)

// An Endpoint is what the rendezvous needs of a sealed xnic endpoint. Package xnic imports this one, and provides it.
type Endpoint interface {
	Connect(ctx context.Context, addr string) (peer int, err error)
	Send(ctx context.Context, peer int, data []byte) error
	// Receive returns the next message from a peer, or from any if peer is msg.AnyPeer.
	Receive(ctx context.Context, peer int) (from int, data []byte, err error)
	// Monitor has the endpoint notice promptly if a peer dies, though nothing is sent to it.
	Monitor(peer int)
	Gone(peer int) bool
	Close() error
}

// An Opener opens an endpoint that calls onGone, unless that is nil, when a peer has closed or is lost.
type Opener func(addr netip.AddrPort, onGone func(peer int)) (Endpoint, error)

type operation string

// A rank sends one request at a time, and gets one reply.
const (
	opHello   operation = "hello"   // is answered once all ranks have come
	opBarrier operation = "barrier" // is answered once all ranks have sent it
	opGet     operation = "get"
	opBye     operation = "bye"    // lets the rank go without failing the job
	opQuit    operation = "quit"   // fails the job
	opExpire  operation = "expire" // fails the job, because the rank has waited too long for the others
)

type request struct {
	Op     operation         `json:"op"`
	Who    identity          `json:"who,omitzero"`     // for opHello
	Puts   map[string][]byte `json:"puts,omitempty"`   // for opBarrier
	Key    string            `json:"key,omitempty"`    // for opGet
	Reason string            `json:"reason,omitempty"` // for opQuit
}

// A reply that has an error may come at any time, and is the last.
type reply struct {
	Value []byte `json:"value,omitempty"`
	Err   string `json:"err,omitempty"`
	// OtherJob says that the error is a refusal by the server of another job.
	OtherJob bool `json:"other_job,omitempty"`
}

// An identity describes a process, so that an error can say which to look for.
type identity struct {
	Rank    int    `json:"rank"`
	Size    int    `json:"size"`
	Job     string `json:"job"`
	Host    string `json:"host"`
	Process int    `json:"process"`
	// Nonce tells apart two calls of one process, and two containers with the same name and process id.
	Nonce string `json:"nonce"`
}

func (i identity) process() string { return fmt.Sprintf("process %d on %s", i.Process, i.Host) }

func (i identity) rank() string { return fmt.Sprintf("rank %d (%s)", i.Rank, i.process()) }

func (i identity) job() string {
	name := "a job"
	if i.Job != "" {
		name = fmt.Sprintf("%q", i.Job)
	}
	return fmt.Sprintf("%s of %d ranks, with %s", name, i.Size, i.rank())
}

func encode[T request | reply](message T) []byte {
	data, _ := json.Marshal(message) // These types have nothing that could fail.
	return data
}
