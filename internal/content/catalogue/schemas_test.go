package catalogue

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestChecksEndWithoutAVerdictWhenTheCallerHasLeft(t *testing.T) {
	pin := testkit.Must(NewPin(Tools, []byte(`{"name":"a","inputSchema":{"items":true},"outputSchema":{"items":true}}`)))
	long := "[" + strings.Repeat("1,", 100_000) + "1]"
	left, leave := context.WithCancel(t.Context())
	leave()
	c := &call.Call{Admitted: &call.Admitted{SignedRequest: new(envelope.SignedRequest)}, Operation: call.Operation{Arguments: []byte(long)}}
	if fault := pin.CheckArguments(left, c); fault == nil || fault.Code != call.CodeUnavailable || !errors.Is(fault.Cause, context.Canceled) {
		t.Errorf("arguments: got %+v", fault)
	}
	if err := pin.CheckResult(left, []byte(`{"structuredContent":`+long+`}`)); !errors.Is(err, context.Canceled) {
		t.Errorf("result: got %v", err)
	}
}
