package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

// An httpVersion is a major version of HTTP.
type httpVersion int

const (
	http1 httpVersion = 1
	http2 httpVersion = 2
)

// protocols allows only this version, with or without TLS.
func (v httpVersion) protocols() *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP1(v == http1)
	p.SetHTTP2(v == http2)
	p.SetUnencryptedHTTP2(v == http2)
	return p
}

// post returns the body of the response, and checks its status and version.
func (v httpVersion) post(ctx context.Context, client *http.Client, url string, body io.Reader) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.ProtoMajor != int(v) {
		return nil, fmt.Errorf("the response is %s %s", response.Proto, response.Status)
	}
	return io.ReadAll(response.Body)
}

// httpEcho reads the whole request first, since HTTP/1.1 may not read once it has written.
func httpEcho(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(body) // The client reports a reply that is missing.
}

func (v httpVersion) service() bench.Service {
	return bench.Service{Start: v.start, Measure: v.measure}
}

func (v httpVersion) start(e *bench.End) error {
	listener, err := e.Listen()
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(httpEcho), Protocols: v.protocols(), TLSConfig: e.TLS}
	if e.TLS == nil {
		inBackground(func() error { return server.Serve(listener) })
	} else {
		inBackground(func() error { return server.ServeTLS(listener, "", "") })
	}
	return nil
}

func (v httpVersion) measure(e *bench.End) ([]bench.Quantity, error) {
	transport := &http.Transport{
		DialContext:         e.Dial,
		Protocols:           v.protocols(),
		TLSClientConfig:     e.TLS,
		MaxIdleConnsPerHost: e.Load.Callers,
	}
	client := &http.Client{Transport: transport}
	url := "https://" + e.Remotes[0].String()
	if e.TLS == nil {
		url = "http://" + e.Remotes[0].String()
	}
	// Callers that all start at once would each dial, and HTTP/2 is meant to share one connection.
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if _, err := v.post(ctx, client, url, nil); err != nil {
		return nil, err
	}
	return e.TimeCalls(func(ctx context.Context, _ uint64, request, _ []byte) ([]byte, error) {
		return v.post(ctx, client, url, bytes.NewReader(request))
	})
}
