//go:build cgo

package pkcs11

import (
	"errors"
	"fmt"
	"slices"

	p11 "github.com/miekg/pkcs11"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/internal/driver"
)

func is(err error, codes ...p11.Error) bool {
	code, ok := errors.AsType[p11.Error](err)
	return ok && slices.Contains(codes, code)
}

// needsLogin also covers key handles, which stay invalid after a logout.
func needsLogin(err error) bool {
	return is(err, p11.CKR_USER_NOT_LOGGED_IN, p11.CKR_OBJECT_HANDLE_INVALID, p11.CKR_KEY_HANDLE_INVALID)
}

// classify tells the pool what an error calls for. What is left costs the session.
func classify(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case is(err, p11.CKR_DEVICE_ERROR, p11.CKR_DEVICE_REMOVED, p11.CKR_TOKEN_NOT_PRESENT, p11.CKR_GENERAL_ERROR,
		p11.CKR_CRYPTOKI_NOT_INITIALIZED, p11.CKR_SLOT_ID_INVALID):
		return fmt.Errorf("%w: %s: %w", hsmpool.ErrDeviceLost, doing, err)
	case is(err, p11.CKR_SESSION_COUNT, p11.CKR_DEVICE_MEMORY):
		return fmt.Errorf("%w: %s: %w", hsmpool.ErrSessionLimit, doing, err)
	case is(err, p11.CKR_MECHANISM_INVALID, p11.CKR_MECHANISM_PARAM_INVALID, p11.CKR_KEY_TYPE_INCONSISTENT):
		return fmt.Errorf(`%s: the dialect does not fit this device; "qifeng hsm probe" finds one that does: %w`, doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// classifyLogin takes every answer for a refusal, unless it shows that the PIN
// was not judged: not all modules say CKR_PIN_INCORRECT.
func classifyLogin(err error) error {
	switch {
	case err == nil, is(err, p11.CKR_USER_ALREADY_LOGGED_IN):
		return nil
	case is(err, p11.CKR_SESSION_HANDLE_INVALID, p11.CKR_SESSION_CLOSED, p11.CKR_OPERATION_ACTIVE, p11.CKR_DEVICE_MEMORY,
		p11.CKR_DEVICE_REMOVED, p11.CKR_TOKEN_NOT_PRESENT, p11.CKR_CRYPTOKI_NOT_INITIALIZED):
		return classify("logging in", err)
	case is(err, p11.CKR_DEVICE_ERROR, p11.CKR_GENERAL_ERROR):
		return fmt.Errorf("%w (%w)", classify("logging in", err), driver.ErrUnclear)
	}
	return fmt.Errorf("%w: logging in: %w", hsmpool.ErrPIN, err)
}
