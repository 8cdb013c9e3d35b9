package envelope

import "fmt"

// A Class says why an answer was rejected, or could not be written. Each such
// error wraps one Class: test with errors.Is, or take it out with errors.As.
type Class string

// The classes of failure.
const (
	ErrMalformed    Class = "malformed"     // a record, frame or encoding breaks the profile
	ErrUnsupported  Class = "unsupported"   // another suite or version
	ErrTooLarge     Class = "too_large"     // over one of the profile's limits
	ErrUnsealed     Class = "unsealed"      // the answer carries no seal at all
	ErrWrongRequest Class = "wrong_request" // it answers another request or app
	ErrBrokenChain  Class = "broken_chain"  // the content is not what was sealed
	ErrUntrustedKey Class = "untrusted_key" // the sealing key is unknown or out of date
	ErrBadSeal      Class = "bad_seal"      // the path or signature does not verify
	ErrTaskOrder    Class = "task_order"    // a gap, a repeat or another task
	ErrDecryption   Class = "decryption"    // no key, the wrong key, or bad ciphertext
	ErrPlaintext    Class = "plaintext"     // plaintext where encryption is required
	ErrTruncated    Class = "truncated"     // no verified completed frame
)

func (c Class) Error() string { return string(c) }

// A Refusal is the code with which a gateway turns a request away before it is
// authenticated. It travels unsealed, in the Bank-Error header.
type Refusal string

// The refusals, in the order in which a gateway checks.
const (
	MalformedRequest Refusal = "malformed_request"
	WrongAuthority   Refusal = "wrong_authority"
	UnknownKey       Refusal = "unknown_key"
	StaleTimestamp   Refusal = "stale_timestamp"
	BadSignature     Refusal = "bad_signature"
	RequestTooLarge  Refusal = "too_large"
	BodyMismatch     Refusal = "body_mismatch"
	Unavailable      Refusal = "unavailable"
	Replayed         Refusal = "replayed"
)

func (r Refusal) Error() string { return string(r) }

// Status returns the refusal's HTTP status, or 0 if the profile has no such code.
func (r Refusal) Status() int {
	switch r {
	case MalformedRequest:
		return 400
	case UnknownKey, StaleTimestamp, BadSignature, BodyMismatch, Replayed:
		return 401
	case RequestTooLarge:
		return 413
	case WrongAuthority:
		return 421
	case Unavailable:
		return 503
	}
	return 0
}

// An EndError reports a stream that is authentic but not complete.
type EndError struct {
	Reason Reason
}

func (e *EndError) Error() string { return "the bank ended the stream: " + string(e.Reason) }

// fail never quotes a payload or a token, because errors end up in logs.
func fail(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %w", kind, fmt.Errorf(format, args...))
}
