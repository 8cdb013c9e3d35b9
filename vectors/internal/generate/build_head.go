package main

import (
	"cmp"
	"crypto/cipher"
	"encoding/binary"

	"github.com/emmansun/gmsm/sm4"
)

const appID = "erp"

var (
	requestDigest = toHex(fixed("request", 32))
	responseID    = fixed("response", 16)
	contentKey    = fixed("content key", 16)
)

// A head says how an answer's head departs from the usual, and who verifies it.
type head struct {
	members    object
	record     edit
	encryption *encryption
	stored     bool         // as evidence
	verifier   func(*input) // changes what the verifier knows
}

type encryption struct {
	to      *key
	shape   shape // of C1 and the shared point
	key     edit  // of K before it is wrapped
	wrapped edit
	members object
}

var encrypted = head{encryption: new(encryption)}

func (h head) build(status int, contentType string) (record string, headers map[string]string, in input, steps pairs) {
	in = input{AppID: appID, RequestDigest: requestDigest, BankKeys: bankKey.valid(0, 0)}
	members := object{
		"app_id": appID, "headers": map[string]string{"content-type": contentType}, "request_digest": requestDigest,
		"response_id": toHex(responseID), "status": status, "suite": "SM2-SM3-SM4GCM", "version": 1,
	}
	if e := h.encryption; e != nil {
		to := cmp.Or(e.to, decryptionKey)
		wrapped, wrapSteps := to.wrap(e.key.apply(contentKey), e.shape)
		members["encryption"] = object{
			"key_commitment": toHex(hash("BANK-KEY-v1\n" + responseID + contentKey)),
			"key_id":         to.id(),
			"wrapped_key":    toBase64(e.wrapped.apply(wrapped)),
		}.with(e.members)
		in.PrivateKey, steps = to.private(), append(pairs{{"K", toHex(contentKey)}}, wrapSteps...)
	}
	if h.verifier != nil {
		h.verifier(&in)
	}
	members = members.with(h.members)
	record = h.record.apply(members.canonical())
	headers, _ = members["headers"].(map[string]string)
	return record, headers, in, append(steps, [2]string{"head", record})
}

func (h head) kind(live string) string {
	if h.stored {
		return "stored_" + live
	}
	return live
}

// A content says how a body or payload is encrypted, and then spoilt before it is hashed.
type content struct {
	key, nonce, associated, ciphertext edit
}

func (c content) encrypt(plaintext string, seq int, associated string) (ciphertext string, steps pairs) {
	nonce := c.nonce.apply(string(binary.BigEndian.AppendUint64(make([]byte, 4), uint64(seq))))
	gcm := must(cipher.NewGCM(must(sm4.NewCipher([]byte(c.key.apply(contentKey))))))
	ciphertext = string(gcm.Seal(nil, []byte(nonce), []byte(plaintext), []byte(c.associated.apply(associated))))
	return c.ciphertext.apply(ciphertext), pairs{{"nonce", toHex(nonce)}, {"associated data", toHex(associated)}}
}
