package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
)

// Probe asks the issuer what the first token would make us ask, and says what it found.
func (i *Issuer) Probe(ctx context.Context) (string, error) { return i.source.probe(ctx) }

func (v *jwtVerifier) probe(ctx context.Context) (string, error) {
	set, err := v.keys.current(ctx)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("usable keys in its JWKS: %d", len(set.keys)), nil
}

func (i *introspector) probe(ctx context.Context) (string, error) {
	claims, err := i.ask(ctx, theGateway, rand.Text())
	if err == nil && claims["active"] == true {
		return "", errors.New("its introspection endpoint calls a made-up token active")
	}
	return "it answers introspection", err
}
