package bench

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"net"
	"net/netip"
	"time"
)

const (
	tlsServerName = "bench"
	tlsRecordSize = 16 << 10 // the most that one record holds
)

// A tlsTransport is crypto/tls on a blocking socket. A stream goes through a buffer, so that
// short messages share records as they share xnic's packets.
type tlsTransport struct {
	socketTransport
	writer *bufio.Writer
}

// runTLS runs the workload over TLS 1.3.
func runTLS(w *worker) error {
	socket, err := connectTCP(&w.task, func(addr netip.AddrPort) { w.reply(addr) })
	if err != nil {
		return err
	}
	defer socket.Close()
	conn, err := w.secure(socket)
	if err != nil {
		return err
	}
	return w.runWorkload(tlsTransport{socketTransport: newSocketTransport(conn), writer: bufio.NewWriterSize(conn, tlsRecordSize)})
}

func (t tlsTransport) sendStream(window [][]byte, times int) error {
	err := each(window, times, func(message []byte) error {
		_, err := t.writer.Write(message)
		return err
	})
	if err != nil {
		return err
	}
	if err := t.writer.Flush(); err != nil {
		return err
	}
	return t.receive(make([]byte, 1))
}

// secure does this end's part of a TLS handshake.
func (w *worker) secure(socket net.Conn) (*tls.Conn, error) {
	config, err := tlsConfig(w.Key)
	if err != nil {
		return nil, err
	}
	side := tls.Client
	if w.Serve {
		side = tls.Server
	}
	conn := side(socket, config)
	return conn, conn.HandshakeContext(w.ctx)
}

// tlsConfig derives a certificate from the study's key, so that both ends have the same one.
func tlsConfig(key []byte) (*tls.Config, error) {
	private := ed25519.NewKeyFromSeed(key)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{tlsServerName}, NotAfter: time.Unix(1<<33, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return &tls.Config{
		Certificates:                []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		RootCAs:                     roots,
		ServerName:                  tlsServerName,
		DynamicRecordSizingDisabled: true,
	}, nil
}
