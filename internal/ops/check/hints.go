package check

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"syscall"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

var hintsByCause = []struct {
	cause error
	hint  string
}{
	{secure.ErrProxy, "Correct HTTPS_PROXY, with the user and password if the proxy asks for them, or list this host in NO_PROXY."},
	{syscall.ECONNREFUSED, "Nothing listens there. Start that server, or correct its address."},
	{fs.ErrPermission, "Run this as the service's user, and give that user access."},
	{http.ErrSchemeMismatch, plainServerHint},

	{hsmpool.ErrPIN, "Correct pin_file or pin_env before you try again: each try counts towards the token's lock."},
	{hsmpool.ErrSessionLimit, "Others hold all of the device's sessions. Lower sessions in their configs, so that one stays free."},
	{hsmpool.ErrDeviceLost, "Check the device's power, its network and the vendor's client configuration."},

	{backends.ErrNoDriver, "Only that program can try this device, which it does at each start and reload."},
	{envelope.WrongAuthority, "The host and port in gateway must be among the bank's authorities."},
	{envelope.UnknownKey, `The bank has no valid entry for this app_id and key. "qifeng key inspect" prints the key's ID, to compare.`},
	{envelope.StaleTimestamp, "Set this machine's clock, or ask the bank about its own."},
	{envelope.BadSignature, "Something on the way changes the request. A proxy must pass the target, Host and signed headers as they are."},
	{envelope.Unavailable, "The gateway cannot serve now. With a new or lost store, that lasts one clock window; otherwise tell the bank."},
	{envelope.ErrUntrustedKey, "Add the bank's present public key to bank_keys, after confirming its ID with the bank."},
	{envelope.ErrUnsealed, "Whatever answered is not the gateway. Check gateway and tunnel, and the balancer in front of the bank."},
}

const (
	plainServerHint = "The server does not speak TLS on that port."
	renewalHint     = "Renew it, or set this machine's clock."
	decryptionHint  = "Compare the key, mechanism and input with the vendor's manual: see docs/operators/hsm.md."
)

// hintFor says what to do about an error, or else gives the usual advice.
func hintFor(err error, usual string) string {
	if hinted, ok := errors.AsType[hintedError](err); ok {
		return hinted.hint
	}
	for _, h := range hintsByCause {
		if errors.Is(err, h.cause) {
			return h.hint
		}
	}
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(*net.DNSError)):
		return "The name does not resolve here. Check its spelling, and this machine's DNS."
	case errors.As(err, new(secure.TLCPError)):
		return tlcpHint(err)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return "Give the CA of the server's certificate as tls.ca."
	case errors.As(err, new(x509.HostnameError)):
		return "Use a name that the server's certificate has, or give it as tls.server_name."
	case errors.As(err, new(x509.CertificateInvalidError)):
		return "The server needs a new certificate, or this machine's clock is wrong."
	case errors.As(err, new(tls.RecordHeaderError)):
		return plainServerHint
	case network != nil && network.Op == "remote error" && strings.Contains(err.Error(), "protocol version"):
		return "The server has no version of TLS in common with us. If it speaks only TLCP, use tlcp in place of tls."
	case network != nil && network.Op == "remote error":
		return "The server refused the handshake. Give a tls.certificate and tls.private_key that it trusts."
	case network != nil && network.Timeout():
		return "No answer came. Check the address, and the firewalls on the way."
	case errors.As(err, new(vault.UnknownKeyError)):
		return "Put the key that the store was written with back in ledger.keys."
	case strings.Contains(err.Error(), "WRONGPASS"), strings.Contains(err.Error(), "NOAUTH"):
		return "Correct redis.username, and password_file or password_env."
	}
	return usual
}
