package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/xnet"
)

// streamingEcho adds a method that echoes a stream's messages, and reports each stream that fails.
type streamingEcho struct {
	grpcEcho
	failures chan codes.Code
}

func (e streamingEcho) StreamingCall(stream pb.BenchmarkService_StreamingCallServer) error {
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			e.failures <- status.Code(err)
			return err
		}
		if err := stream.Send(&pb.SimpleResponse{Payload: request.GetPayload()}); err != nil {
			return err
		}
	}
}

func grpcRole(a *agent, addr string) error {
	listener, err := a.listen(addr)
	if err != nil {
		return err
	}
	echo := streamingEcho{failures: make(chan codes.Code, 1)}
	server := grpc.NewServer()
	pb.RegisterBenchmarkServiceServer(server, echo)
	go func() {
		if err := server.Serve(listener); err != nil {
			log.Fatal(err)
		}
		os.Exit(0) // A real server exits at once too, so its last replies must have been delivered by now.
	}()
	a.commands["await failure"] = func([]string) (any, error) { return <-echo.failures, nil }
	a.commands["stop"] = func([]string) (any, error) {
		go server.GracefulStop()
		return nil, nil
	}
	return nil
}

// A grpcPair is a server on the second host, and the test's client of it.
type grpcPair struct {
	*site
	server   *process
	endpoint *xnic.Endpoint
	client   pb.BenchmarkServiceClient
}

func testGRPC(t *testing.T, test func(*testing.T, *grpcPair)) {
	withAndWithoutLoss(t, 2, func(t *testing.T, s *site) {
		p := &grpcPair{site: s, endpoint: s.open(), server: s.start("grpc", 1)}
		conn, err := dialGRPC(s.addr(1), xnet.On(p.endpoint).DialContext, insecure.NewCredentials())
		check(t, err)
		defer conn.Close()
		p.client = pb.NewBenchmarkServiceClient(conn)
		test(t, p)
	})
}

func (p *grpcPair) unary(data []byte) ([]byte, error) {
	response, err := p.client.UnaryCall(p.ctx, grpcRequest(data))
	return response.GetPayload().GetBody(), err
}

// wantService checks many unary calls, and the path that they took.
func (p *grpcPair) wantService() {
	p.t.Helper()
	check(p.t, echoBodies(p.unary))
	p.wantPath(p.endpoint.Stats(), p.server.stats())
}

// openStream returns a stream whose handler is known to run.
func (p *grpcPair) openStream(ctx context.Context) pb.BenchmarkService_StreamingCallClient {
	p.t.Helper()
	stream, err := p.client.StreamingCall(ctx)
	check(p.t, err)
	check(p.t, echoRange(echoOn(stream), 0, 1))
	return stream
}

func echoOn(stream pb.BenchmarkService_StreamingCallClient) func([]byte) ([]byte, error) {
	return func(data []byte) ([]byte, error) {
		if err := stream.Send(grpcRequest(data)); err != nil {
			return nil, err
		}
		response, err := stream.Recv()
		return response.GetPayload().GetBody(), err
	}
}

func wantCleanEnd(t *testing.T, stream pb.BenchmarkService_StreamingCallClient) {
	t.Helper()
	check(t, stream.CloseSend())
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Fatalf("the stream ended with %v", err)
	}
}

func TestGRPCUnary(t *testing.T) {
	testGRPC(t, func(_ *testing.T, p *grpcPair) { p.wantService() })
}

func TestGRPCStreamsBothWaysAtOnce(t *testing.T) {
	const messages = 1000
	testGRPC(t, func(t *testing.T, p *grpcPair) {
		stream := p.openStream(p.ctx)
		// The exchanges of single messages give loss enough packets to hit, which the batches that follow might not.
		check(t, echoRange(echoOn(stream), 0, 300))
		sent := make(chan error, 1)
		go func() {
			var err error
			for n := 0; n < messages && err == nil; n++ {
				err = stream.Send(grpcRequest(body(n)))
			}
			sent <- err
		}()
		receive := func([]byte) ([]byte, error) {
			response, err := stream.Recv()
			return response.GetPayload().GetBody(), err
		}
		check(t, echoRange(receive, 0, messages))
		check(t, <-sent)
		wantCleanEnd(t, stream)
		p.wantPath(p.endpoint.Stats(), p.server.stats())
	})
}

func TestGRPCCancellationReachesTheHandler(t *testing.T) {
	testGRPC(t, func(t *testing.T, p *grpcPair) {
		ctx, cancel := context.WithCancel(p.ctx)
		p.openStream(ctx)
		cancel()
		var code codes.Code
		check(t, p.server.ask(&code, "await failure"))
		if code != codes.Canceled {
			t.Errorf("the handler saw %v", code)
		}
		p.wantService()
	})
}

func TestGRPCGracefulStopFinishesItsCalls(t *testing.T) {
	testGRPC(t, func(t *testing.T, p *grpcPair) {
		stream := p.openStream(p.ctx)
		p.wantService()
		check(t, p.server.ask(nil, "stop"))
		p.await(func() error {
			if _, err := p.unary(nil); status.Code(err) != codes.Unavailable {
				return errors.Join(errors.New("a new call is not refused"), err)
			}
			return nil
		})
		check(t, echoRange(echoOn(stream), 0, 32))
		wantCleanEnd(t, stream)
		check(t, p.server.cmd.Wait())
	})
}

func TestGRPCServerKilled(t *testing.T) {
	testGRPC(t, func(t *testing.T, p *grpcPair) {
		stream := p.openStream(p.ctx)
		p.server.kill()
		if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
			t.Fatalf("the stream ended with %v", err)
		}
		p.server = p.start("grpc", 1)
		_, err := p.client.UnaryCall(p.ctx, grpcRequest(nil), grpc.WaitForReady(true))
		check(t, err)
		p.wantService()
	})
}
