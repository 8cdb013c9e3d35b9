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
// was not judged, or names a failure: not all modules say CKR_PIN_INCORRECT.
func classifyLogin(err error) error {
	switch {
	case err == nil, is(err, p11.CKR_USER_ALREADY_LOGGED_IN):
		return nil
	case is(err, p11.CKR_SESSION_HANDLE_INVALID, p11.CKR_SESSION_CLOSED, p11.CKR_OPERATION_ACTIVE, p11.CKR_DEVICE_MEMORY, p11.CKR_SESSION_COUNT,
		p11.CKR_DEVICE_REMOVED, p11.CKR_TOKEN_NOT_PRESENT, p11.CKR_SLOT_ID_INVALID, p11.CKR_CRYPTOKI_NOT_INITIALIZED):
		return classify("logging in", err)
	case is(err, loginFailures...):
		return fmt.Errorf("%w: logging in: %w", hsmpool.ErrDeviceLost, err)
	}
	return fmt.Errorf("%w: logging in: %w", hsmpool.ErrPIN, err)
}

// loginFailures are the device's own. All but the first could also be a module's word for a wrong PIN.
var loginFailures = []p11.Error{p11.CKR_HOST_MEMORY, p11.CKR_FUNCTION_FAILED, p11.CKR_FUNCTION_CANCELED, p11.CKR_DEVICE_ERROR, p11.CKR_GENERAL_ERROR}

// wrongTries are the flags by which a token shows that it has counted wrong PINs.
const wrongTries = p11.CKF_USER_PIN_COUNT_LOW | p11.CKF_USER_PIN_FINAL_TRY | p11.CKF_USER_PIN_LOCKED

// weighLogin judges one of loginFailures by the token's flags before and after it.
func weighLogin(err error, before, after uint) error {
	switch code, _ := errors.AsType[p11.Error](err); {
	case after&^before&wrongTries != 0, after&p11.CKF_USER_PIN_LOCKED != 0:
		return fmt.Errorf("%w: logging in: %w, and the token counts it as a wrong try", hsmpool.ErrPIN, code)
	case code == p11.CKR_HOST_MEMORY:
		return err
	case before&wrongTries != 0: // one more would not show
		return fmt.Errorf("%w (%w)", err, hsmpool.ErrPINInDoubt)
	}
	return fmt.Errorf("%w (%w)", err, driver.ErrUncounted)
}
