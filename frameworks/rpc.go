package main

import (
	"context"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/rpc"
)

func startRPC(e *bench.End) error {
	server := rpc.NewServer()
	server.Handle("echo", func(_ context.Context, request, reply []byte) ([]byte, error) {
		return append(reply, request...), nil
	})
	inBackground(func() error { return server.Serve(e.Endpoint) })
	return nil
}

func measureRPC(e *bench.End) ([]bench.Quantity, error) {
	client := rpc.NewClient(e.Endpoint, e.Remotes[0].String())
	return e.TimeCalls(func(ctx context.Context, _ uint64, request, reply []byte) ([]byte, error) {
		return client.Call(ctx, "echo", request, reply[:0])
	})
}
