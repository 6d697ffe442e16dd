package main

import (
	"bytes"
	"context"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/metrics"
	"github.com/xnic-net/xnic/rpc"
)

// upper answers a request in capitals.
func upper(_ context.Context, request, reply []byte) ([]byte, error) {
	return append(reply, bytes.ToUpper(request)...), nil
}

// serve serves until it is told to stop, and then finishes the calls that it has taken.
func serve(addr string, cores int, metricsAddr string) error {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	prometheus.MustRegister(metrics.NewCollector())

	server := rpc.NewServer()
	server.Cores = cores
	server.MaxRequestSize = maxRequest
	server.Logger = slog.Default()
	server.Handle(method, upper)
	endpoints, err := server.Listen(xnic.Config{Addr: addr})
	if err != nil {
		return err
	}
	for _, ep := range endpoints {
		log.Print(ep.Info())
	}
	log.Print("serving on ", endpoints[0].Addr())

	failed := make(chan error, 1)
	if metricsAddr != "" {
		go func() { failed <- serveMetrics(metricsAddr) }()
	}
	for {
		select {
		case <-reload:
			reloadKeys(endpoints)
		case <-stop:
			return shutDown(server)
		case err := <-failed:
			return errors.Join(err, shutDown(server))
		}
	}
}

// shutDown sends the clients to the address's other process, if there is one.
func shutDown(server *rpc.Server) error {
	grace, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return server.Shutdown(grace)
}

// reloadKeys reads the whole file before it changes any endpoint, so a damaged or empty one changes nothing.
func reloadKeys(endpoints []*xnic.Endpoint) {
	keys, err := xnic.ReadKeys(os.Getenv("XNIC_KEY_FILE"))
	if err != nil {
		log.Print("the keys stay as they were: ", err)
		return
	}
	for _, ep := range endpoints {
		err = errors.Join(err, ep.SetKeys(keys...))
	}
	if err != nil {
		log.Print("some endpoints keep their keys: ", err)
		return
	}
	log.Print("keys loaded: ", len(keys))
}

// serveMetrics waits for its port, which the old process holds during a restart.
func serveMetrics(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		log.Printf("waiting until %s is free for the metrics", addr)
	}
	for errors.Is(err, syscall.EADDRINUSE) {
		time.Sleep(100 * time.Millisecond)
		listener, err = net.Listen("tcp", addr)
	}
	if err != nil {
		return err
	}
	log.Print("metrics on ", listener.Addr())
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.Handler())
	server := &http.Server{Handler: routes, ReadTimeout: timeout, WriteTimeout: timeout}
	return server.Serve(listener)
}
