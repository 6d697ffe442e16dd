// Package xnet gives [net.Listener] and [net.Conn] on xnic, so that programs and libraries written for
// TCP run on it unchanged. Connections are sealed with the cluster's key, and need no TLS.
//
//	listener, err := xnet.Listen("tcp", "10.0.0.1:7400")
//	conn, err := xnet.DialContext(ctx, "tcp", "10.0.0.1:7400")
//
// Both ends must use xnet: the port is a UDP port, and the protocol is xnic's. The two functions take their
// settings from the XNIC_ variables, among them the key from XNIC_KEY_FILE. A [Network] has the same two as
// methods, for a program with a Config or an Endpoint of its own.
//
// All connections between two endpoints share one xnic connection, and each has its own flow control. A dial to a
// peer that is known to listen returns at once. If that peer has just ended, the first Read or Write tells.
//
// Errors are those of package net: a [*net.OpError] that wraps [net.ErrClosed], [os.ErrDeadlineExceeded],
// ECONNREFUSED, ECONNRESET or EPIPE. One that a peer's departure has caused also matches [xnic.ErrPeerLost]
// or [xnic.ErrPeerClosed].
package xnet
