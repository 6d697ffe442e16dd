package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/xnet"
)

const coresPerServer = 2

// A journalingServer writes each request to the journal, and answers with its process id.
type journalingServer struct {
	pb.UnimplementedBenchmarkServiceServer
	journal *os.File
}

func (s journalingServer) UnaryCall(_ context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	if _, err := fmt.Fprintf(s.journal, "%s\n", request.GetPayload().GetBody()); err != nil {
		return nil, err
	}
	time.Sleep(5 * time.Millisecond) // So each stop finds calls in progress.
	return &pb.SimpleResponse{ServerId: fmt.Sprint(os.Getpid())}, nil
}

func sharedGRPCRole(a *agent, addr string) error {
	journal, err := os.OpenFile(journalFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	network := xnet.New(xnic.Config{Attach: xnic.AttachNative}) // Only that mode tells a veth's queues apart.
	network.Cores = coresPerServer
	listener, err := network.Listen("tcp", addr)
	if err != nil {
		return err
	}
	a.endpoint = listener.(*xnet.Listener).Endpoint()
	server := grpc.NewServer()
	pb.RegisterBenchmarkServiceServer(server, journalingServer{journal: journal})
	go func() {
		if err := server.Serve(listener); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}()
	a.commands["stop"] = func([]string) (any, error) {
		go server.GracefulStop()
		return nil, nil
	}
	return nil
}

// A crowd is many gRPC clients, each with an endpoint of its own. They set neither WaitForReady nor a retry policy.
type crowd struct {
	*site
	made    atomic.Int64
	servers []*atomic.Value // for each client, the id of the last that has answered it
	stopped atomic.Bool
	running sync.WaitGroup
}

func (c *crowd) addClient() {
	var ep *xnic.Endpoint
	labtest.Do(c.t, c.Hosts[0], func() (err error) {
		ep, err = xnic.Open(xnic.Config{Addr: c.Hosts[0].Addr.String() + ":0", Key: c.key, Device: xnic.DeviceUDP})
		return err
	})
	conn, err := dialGRPC(c.addr(1), xnet.On(ep).DialContext, insecure.NewCredentials())
	check(c.t, err)
	client := pb.NewBenchmarkServiceClient(conn)
	server := new(atomic.Value)
	c.servers = append(c.servers, server)
	c.running.Go(func() {
		defer ep.Close()
		defer conn.Close()
		for !c.stopped.Load() {
			response, err := client.UnaryCall(c.ctx, grpcRequest(fmt.Append(nil, c.made.Add(1))))
			if err != nil {
				c.t.Errorf("a call has failed: %v", err)
				c.stopped.Store(true)
			}
			server.Store(response.GetServerId())
		}
	})
}

func (c *crowd) stop() {
	c.stopped.Store(true)
	c.running.Wait()
}

// awaitMove returns once a server has answered every client.
func (c *crowd) awaitMove(to *process) {
	c.t.Helper()
	c.await(func() error {
		for i, server := range c.servers {
			if server.Load() != fmt.Sprint(to.cmd.Process.Pid) && !c.stopped.Load() {
				return fmt.Errorf("client %d has not moved to the new server", i)
			}
		}
		return nil
	})
	if c.t.Failed() {
		c.t.FailNow()
	}
}

func (c *crowd) wantEachCallRunOnce() {
	journal, err := os.ReadFile(filepath.Join(c.dir, journalFile))
	check(c.t, err)
	runs := map[string]int{}
	for _, request := range strings.Fields(string(journal)) {
		runs[request]++
	}
	for call := range c.made.Load() {
		if n := runs[fmt.Sprint(call+1)]; n != 1 {
			c.t.Fatalf("call %d has run %d times", call+1, n)
		}
	}
	c.t.Logf("each of %d calls has run once", c.made.Load())
}

func TestGRPCRestartsFailNoCallAndRunNoneTwice(t *testing.T) {
	const clients, restarts = 100, 10
	// The old server and the new one need their queues at the same time.
	s := newSiteIn(t, lab.Config{Bridge: true, Queues: 2 * coresPerServer}, 0)
	server := s.start("shared grpc", 1)
	c := &crowd{site: s}
	defer c.stop()
	for range clients {
		c.addClient()
	}
	c.awaitMove(server)
	for range restarts {
		if stats := server.stats(); stats.Device.XDPSent == 0 || stats.Sockets.Accepted == 0 || stats.Sockets.Accepted >= clients {
			t.Fatalf("the first of the server's cores has counted %+v", stats)
		}
		old := server
		server = s.start("shared grpc", 1)
		check(t, old.ask(nil, "stop"))
		check(t, old.cmd.Wait())
		c.awaitMove(server)
	}
	c.stop()
	c.wantEachCallRunOnce()
}
