package tlcp

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"testing"
)

// BenchmarkHandshake is one side's work in a mutual handshake, with no socket and no peer.
func BenchmarkHandshake(b *testing.B) {
	for _, suite := range defaultSuites {
		client, server := takes(configs(suite))
		for _, good := range []take{client, server} {
			b.Run(good.name+"/"+suite.String(), func(b *testing.B) {
				for b.Loop() {
					if _, err := good.play(good.records...); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// BenchmarkTransfer sends over loopback, beside crypto/tls at its defaults.
func BenchmarkTransfer(b *testing.B) {
	for name, pair := range map[string]func(*testing.B) (_, _ net.Conn){"TLCP": tlcpPair, "TLS": tlsPair} {
		for _, size := range []int{512, 64 << 10} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				client, server := pair(b)
				done := make(chan error)
				go func() {
					_, err := io.Copy(io.Discard, client)
					done <- err
				}()
				b.SetBytes(int64(size))
				for data := make([]byte, size); b.Loop(); {
					must(server.Write(data))
				}
				if _ = server.Close(); <-done != nil {
					b.Error("the reader failed")
				}
			})
		}
	}
}

func tlcpPair(b *testing.B) (client, server net.Conn) {
	clientConfig, serverConfig := configs()
	return connect(b, clientConfig, serverConfig)
}

func tlsPair(b *testing.B) (client, server net.Conn) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: fixedTime()}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, RootCAs: x509.NewCertPool(), ServerName: "localhost", Time: fixedTime}
	config.RootCAs.AddCert(must(x509.ParseCertificate(der)))
	near, far := sockets(b)
	return tls.Client(near, config), tls.Server(far, config)
}
