package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/xnet"
)

// roleVariable makes the test binary an agent: a process on a lab host that takes commands from a test.
const roleVariable = "FRAMEWORKS_ROLE"

// commandRole makes it the benchmark command instead.
const commandRole = "command"

// A role starts an agent's work at an address. It sets the agent's endpoint, and adds its commands.
// Roles use no xnic.Config but for the address, so all their settings come from the XNIC_ variables.
type role func(a *agent, addr string) error

var roles = map[string]role{
	"grpc":        grpcRole,
	"shared grpc": sharedGRPCRole,
	"http1":       http1.role,
	"http2":       http2.role,
	"dialer":      dialerRole,
	"raft":        raftRole,
	"rpc":         rpcRole,
}

type agent struct {
	endpoint *xnic.Endpoint
	commands map[string]func(args []string) (any, error)
}

type request struct {
	Command string
	Args    []string
}

type response struct {
	Value any
	Error string
}

func TestMain(m *testing.M) {
	name := os.Getenv(roleVariable)
	switch name {
	case "":
		m.Run()
	case commandRole:
		main()
	default:
		if err := runAgent(roles[name], os.Args[1]); err != nil {
			log.Fatal(err)
		}
	}
}

func runAgent(start role, addr string) error {
	a := &agent{commands: map[string]func([]string) (any, error){}}
	a.commands["ready"] = func([]string) (any, error) { return nil, nil }
	a.commands["stats"] = func([]string) (any, error) { return a.endpoint.Stats(), nil }
	if err := start(a, addr); err != nil {
		return err
	}
	in := json.NewDecoder(os.Stdin)
	out := json.NewEncoder(os.Stdout)
	for {
		var r request
		if err := in.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		value, err := a.commands[r.Command](r.Args)
		answer := response{Value: value}
		if err != nil {
			answer.Error = err.Error()
		}
		if err := out.Encode(answer); err != nil {
			return err
		}
	}
}

func (a *agent) listen(addr string) (net.Listener, error) {
	listener, err := xnet.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	a.endpoint = listener.(*xnet.Listener).Endpoint()
	return listener, nil
}
