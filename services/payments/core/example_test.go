package core_test

import (
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/services/payments/core"
)

// Inside the transaction of its Books.Submit, a core gathers the facts, and books only if Decide says so.
func ExampleDecide() {
	submission := &core.Submission{IdempotencyKey: "k"} // as core.Handler has read it
	intent := &submission.Intent
	intent.DraftID, intent.Version, intent.Company = "d", 1, "acme"
	intent.PayerAccount, intent.PayeeAccount, intent.PayeeName = "acct-1001", "acct-2001", "Supplier"
	intent.Amount, intent.Currency, intent.Purpose = "1200.50", "CNY", "Invoice 7"

	record := core.Decide(submission, core.Facts{Keys: nil, Now: time.Now(), HoldsAccount: true, Limit: "1000000", Unused: true})
	fmt.Println(record.Outcome == core.Booked, record.Reason)
	// Output: false no_proof
}
