package proxy_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/proxy"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A program gives the gateway its own listener, store and HSM driver.
func ExampleServe_ownParts() {
	dir, address := initialise()
	defer func() { _ = os.RemoveAll(dir) }()
	configPath := replaceInConfig(dir, "private_key: bank/sign.key.pem", "{public_key: bank/sign.pub.pem, devices: [{driver: acme}]}")

	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	store, err := pebblestore.Open(filepath.Join(dir, "state"), pebblestore.Options{Window: 5 * time.Minute, FirstStart: true})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()
	acme := func(hsmpool.DeviceConfig) (hsmpool.Device, hsmpool.Form, error) {
		key, err := keyfile.Private(filepath.Join(dir, "bank/sign.key.pem"))
		return simulatedDevice{key}, hsmpool.Form{Input: hsmpool.Message, Output: hsmpool.Raw}, err
	}

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		fmt.Println("a verified answer:", askAsPartner(dir, address, "bank/sign.pub.pem"))
	}()
	fmt.Println(proxy.Serve(ctx, configPath, proxy.Options{
		Listener: listener, Store: store, Drivers: map[string]hsmpool.Driver{"acme": acme}, Logger: slog.New(slog.DiscardHandler),
	}))
	// Output:
	// a verified answer: 200 OK
	// <nil>
}

// A simulatedDevice signs in software, where a real one would call its vendor's library. It is its own session.
type simulatedDevice struct{ key *sm2.PrivateKey }

func (simulatedDevice) Connect() error                          { return nil }
func (simulatedDevice) Disconnect()                             {}
func (d simulatedDevice) OpenSession() (hsmpool.Session, error) { return d, nil }
func (simulatedDevice) Close()                                  {}

func (d simulatedDevice) Sign(message []byte) ([]byte, error) {
	signature, err := envelope.Sign(d.key, message)
	return signature[:], err
}

func replaceInConfig(dir, old, replacement string) (path string) {
	path = filepath.Join(dir, "gateway.yaml")
	if err := os.WriteFile(path, []byte(strings.Replace(string(testkit.Must(os.ReadFile(path))), old, replacement, 1)), 0o600); err != nil {
		log.Fatal(err)
	}
	return path
}

// askAsPartner returns the status of a call by a partner who trusts one key of the bank's.
func askAsPartner(dir, address, bankKey string) string {
	partner := testkit.Must(adapter.New(adapter.Config{
		Gateway: "http://" + address, AppID: "demo-partner", Logger: slog.New(slog.DiscardHandler),
		Signer:   testkit.Must(keyfile.Private(filepath.Join(dir, "partner/sign.key.pem"))),
		BankKeys: []envelope.TrustedKey{{Key: testkit.Must(keyfile.Public(filepath.Join(dir, bankKey)))}},
	}))
	defer func() { _ = partner.Close() }()
	response, err := (&http.Client{Transport: partner}).Get("http://" + address + "/http/rates")
	if err != nil {
		return err.Error()
	}
	_ = response.Body.Close()
	return response.Status
}
