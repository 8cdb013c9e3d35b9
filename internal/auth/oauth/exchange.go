package oauth

import (
	"context"
	"crypto/sha256"
	"slices"
)

// A Holder is the thumbprints of the DPoP key and the certificate that a caller has proved to have. Either may be empty.
type Holder struct{ Key, Certificate string }

// VerifyUser checks a token that a user got by signing in to one of some clients, and that asker shows. Its errors are as Verify's.
func (i *Issuer) VerifyUser(ctx context.Context, asker, text string, clients []string, holder Holder) (*Token, error) {
	if len(text) > maxToken || !isToken68(text) {
		return nil, invalidToken("this is not one token of at most 16 KiB")
	}
	token, err := i.lookUp(ctx, asker, text, sha256.Sum256([]byte(text)))
	switch {
	case err != nil:
		return nil, err
	case !slices.Contains(clients, token.client):
		return nil, invalidToken("the token was issued to another client")
	case token.clientsOwn:
		return nil, invalidToken("the token stands for no user")
	case token.Actor != "":
		return nil, invalidToken("the token has been delegated once already")
	case token.keyPrint != "" && token.keyPrint != holder.Key, token.certPrint != "" && token.certPrint != holder.Certificate:
		return nil, invalidToken("the token is bound to another key or certificate")
	}
	if err := token.checkExpiry(); err != nil {
		return nil, err
	}
	return token, nil
}
