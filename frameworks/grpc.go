package main

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

// A dialFunc is net.Dialer.DialContext, or its counterpart in xnet.
type dialFunc func(ctx context.Context, network, addr string) (net.Conn, error)

// grpcEcho implements the unary method of the service that grpc-go has generated for its own benchmarks.
type grpcEcho struct {
	pb.UnimplementedBenchmarkServiceServer
}

func (grpcEcho) UnaryCall(_ context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: request.GetPayload()}, nil
}

func grpcRequest(body []byte) *pb.SimpleRequest {
	return &pb.SimpleRequest{Payload: &pb.Payload{Body: body}}
}

func dialGRPC(addr string, dial dialFunc, creds credentials.TransportCredentials) (*grpc.ClientConn, error) {
	dialTCP := func(ctx context.Context, addr string) (net.Conn, error) { return dial(ctx, "tcp", addr) }
	return grpc.NewClient("passthrough:///"+addr, grpc.WithContextDialer(dialTCP), grpc.WithTransportCredentials(creds))
}

// grpcCredentials adds nothing to xnet, which seals its connections itself.
func grpcCredentials(e *bench.End) credentials.TransportCredentials {
	if e.TLS == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(e.TLS)
}

func startGRPC(e *bench.End) error {
	listener, err := e.Listen()
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.Creds(grpcCredentials(e)))
	pb.RegisterBenchmarkServiceServer(server, grpcEcho{})
	inBackground(func() error { return server.Serve(listener) })
	return nil
}

func measureGRPC(e *bench.End) ([]bench.Quantity, error) {
	conn, err := dialGRPC(e.Remotes[0].String(), e.Dial, grpcCredentials(e))
	if err != nil {
		return nil, err
	}
	client := pb.NewBenchmarkServiceClient(conn)
	return e.TimeCalls(func(ctx context.Context, _ uint64, request, _ []byte) ([]byte, error) {
		response, err := client.UnaryCall(ctx, grpcRequest(request))
		return response.GetPayload().GetBody(), err
	})
}
