// Package rpc makes calls over xnic, with bytes in and bytes out, for any codec.
//
//	server := rpc.NewServer()
//	server.Handle("echo", func(ctx context.Context, request, reply []byte) ([]byte, error) {
//		return append(reply, request...), nil
//	})
//	go server.Serve(ep)
//
//	reply, err := rpc.NewClient(other, "10.0.0.1:7400").Call(ctx, "echo", request, reply[:0])
//
// The caller's deadline and cancellation reach the handler's context. A handler runs at most once for
// a call, and an error matches [ErrNotRun] if it is sure not to have run.
//
// A quick handler runs on the goroutine that has read its request. One that blocks or computes is noticed,
// and other goroutines serve the other calls. In the steady state a call allocates nothing, at either end.
package rpc
