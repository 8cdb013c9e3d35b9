package samplebank_test

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
)

const own, neighbour, elsewhere = "0571-001", "0571-002", "0755-001"

func (s *stage) manager() *person {
	return s.logIn("staff-7", sampleissuer.Claims{"user_type": "staff", "roles": []string{"relationship_manager"}, "branch": "0571", "data_scope": "BRANCH"})
}

func (s *stage) customer() *person {
	return s.logIn("user-1", sampleissuer.Claims{"user_type": "retail", "customer_id": own, "data_scope": "SELF"})
}

// numbersShown counts a customer's ID, mobile and card numbers that stand whole in a text.
func numbersShown(text, customer string) (shown int) {
	r := samplebank.Customers[customer]
	for _, number := range []string{r.IDNumber, r.Mobile, r.Card} {
		if strings.Contains(text, number) {
			shown++
		}
	}
	return shown
}

func TestManagerReadsAMaskedReportWithinTheirBranch(t *testing.T) {
	manager := setStage(t).manager()
	manager.sees("credit_report loan_limit")
	for _, customer := range []string{own, neighbour} {
		if got := manager.reads("credit_report", customer); !strings.Contains(got, samplebank.Customers[customer].LoanLimit) || numbersShown(got, customer) > 0 {
			t.Errorf("got %s", got)
		}
	}
	manager.isRefused("the policy does not allow this", "credit_report", about(elsewhere))
}

func TestCustomerReadsTheirLimitAndCannotChangeIt(t *testing.T) {
	for name, without := range map[string][]layer{"as set up": nil, "under a policy that allows everything": {noPolicy}} {
		t.Run(name, func(t *testing.T) {
			customer := setStage(t, without...).customer()
			customer.sees("loan_limit")
			if got := customer.reads("loan_limit", own); !strings.Contains(got, "200000.00") {
				t.Errorf("got %s", got)
			}
			customer.isRefused("no agent may call it", "set_loan_limit", map[string]any{"customer": own, "limit": "9000000.00"})
		})
	}
}

func TestCustomersValidTokenGetsNobodyElsesData(t *testing.T) {
	t.Run("all layers", func(t *testing.T) {
		customer := setStage(t).customer()
		customer.isRefused("no such tool", "credit_report", about(neighbour))
		customer.isRefused("only their own", "loan_limit", about(neighbour))
		if found := customer.Audited(t, audit.Query{Alerts: true}, 1)[0]; found.Subject != "user-1" || found.Code != "beyond_scope" {
			t.Errorf("the log has %+v", found)
		}
	})
	t.Run("the list filter alone", func(t *testing.T) {
		customer := setStage(t, noPolicy, noBinding, noMasking).customer()
		customer.sees("loan_limit")
		customer.isRefused("no such tool", "credit_report", about(neighbour))
	})
	t.Run("binding alone", func(t *testing.T) {
		customer := setStage(t, noPolicy, noAudience, noMasking).customer()
		customer.sees("credit_report loan_limit")
		customer.isRefused("only their own", "credit_report", about(neighbour))
		customer.Log.Await(t, "alert=true")
	})
	t.Run("masking alone", func(t *testing.T) {
		customer := setStage(t, noPolicy, noAudience, noBinding).customer()
		if got := customer.reads("credit_report", neighbour); !strings.Contains(got, "655") || numbersShown(got, neighbour) > 0 {
			t.Errorf("got %s", got)
		}
	})
	t.Run("the audit log alone", func(t *testing.T) {
		// The argument is bound, so that it is logged, but a token without a scope is held to nothing.
		customer := setStage(t, noPolicy, noAudience, noMasking).logIn("user-1", sampleissuer.Claims{"customer_id": own})
		if got := customer.reads("credit_report", neighbour); numbersShown(got, neighbour) != 3 {
			t.Errorf("a layer is still in place: %s", got)
		}
		found := customer.Audited(t, audit.Query{Resource: "customer:" + neighbour}, 1)[0]
		if found.Subject != "user-1" || found.Tool != "credit_report" || found.Definition == "" || found.ChainHash == "" {
			t.Errorf("the log has %+v", found)
		}
	})
}
