package register

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/onboarding"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// reply answers the request, if the keys came in one, from the config as it will be.
func (s *keySet) reply(c *change) error {
	if s.request == nil {
		return nil
	}
	g, problems := c.Gateway()
	if g == nil {
		return problems
	}
	r := &onboarding.Reply{Request: s.request.Fingerprint, Certificate: s.chain, Encrypts: true, PublicOnly: g.Partners[s.app].PublicOnly()}
	for _, key := range g.Signing.Keys {
		if key.Public != nil && !key.Expired() {
			r.BankKeys = append(r.BankKeys, onboarding.BankKey{Key: onboarding.Key{PublicKey: key.Public}, NotBefore: key.NotBefore, NotAfter: key.NotAfter})
		}
	}
	for i, shape := range g.RouteShapes() {
		if route := g.Routes[i]; route.Class.Impact != call.Binding { // which is never served
			r.Routes, r.Encrypts = append(r.Routes, onboarding.Route(shape)), r.Encrypts && route.Encrypt
		}
	}
	if own := g.Channel.Certificate; r.BankKeys == nil || r.Routes == nil || g.Authorities == nil || own != nil && own.Leaf == nil {
		return errors.Join(errors.New("the reply needs the bank's public signing key, its TLS certificate and a route"), problems)
	}
	if err := s.describeChannel(c, g, r); err != nil {
		return err
	}
	return s.writeReply(c, r)
}

// describeChannel also makes sure that the partner could verify the gateway's certificate.
func (s *keySet) describeChannel(c *change, g *config.Gateway, r *onboarding.Reply) error {
	gateway := url.URL{Scheme: "https", Host: g.Authorities[0]}
	if !g.Channel.Secured() && g.Channel.Terminator == nil {
		gateway.Scheme = "http"
	}
	if r.Gateway = gateway.String(); s.overTLCP {
		return s.describeTLCP(c, g.Channel, gateway.Hostname(), r)
	}
	if file := cmp.Or(s.given.ServerCA, c.beside(config.Path{"channel", "tls", "certificate"}, "-ca.pem")); file != "" {
		roots, err := keyfile.Certificates(file)
		if err != nil {
			return err
		}
		r.ServerCA = onboarding.ChainOf(roots)
	}
	if own := g.Channel.Certificate; own != nil && g.Channel.Terminator == nil {
		if err := verify(own.Certificate, r.ServerCA, smx509.VerifyOptions{DNSName: gateway.Hostname()}); err != nil {
			return fmt.Errorf("the partner could not verify channel.tls.certificate for %s: %w; --server-ca names the CA that issued it", gateway.Hostname(), err)
		}
	}
	return nil
}

// writeReply overwrites only a reply to the same request, which an interrupted run has left.
func (s *keySet) writeReply(c *change, r *onboarding.Reply) error {
	file := cmp.Or(s.given.Output, strings.TrimSuffix(s.given.Request, filepath.Ext(s.given.Request))+".reply")
	text, err := r.Encode()
	if err != nil {
		return err
	}
	if earlier, err := onboarding.ReadReply(file); !missing(file) && (err != nil || earlier.Request != r.Request) {
		return fmt.Errorf("%s exists already; name another file with --output", file)
	}
	undo := func() error { return os.Remove(file) }
	if earlier, err := os.ReadFile(file); err == nil {
		undo = func() error { return durable.Replace(file, 0o644, durable.Bytes(earlier)) }
	}
	if err := durable.Replace(file, 0o644, durable.Bytes(text)); err != nil {
		return err
	}
	c.undo = append(c.undo, undo)
	c.say("Then send %s to the partner, and read its fingerprint to them.\nReply fingerprint: %s", file, r.Fingerprint)
	return nil
}
