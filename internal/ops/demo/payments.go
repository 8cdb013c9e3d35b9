package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

type draft struct {
	ID     string `json:"draft_id"`
	State  string `json:"state"`
	Digest string `json:"intent_digest"`
}

// pay plays on a set-up of its own, which is that of "init --with payments".
func (s *Stage) pay(ctx context.Context) (err error) {
	if s.payments, err = s.services("payments", "payments"); s.payments == nil {
		return err
	} else if err := s.payments.Start(ctx); err != nil {
		return err
	}
	d, err := s.draft(ctx, "Invoice 7 [lose the reply]")
	if err != nil {
		return err
	}
	say("the agent drafts 1200.50 CNY: %s, with the digest %.16s…", d.State, d.Digest)
	for _, role := range []payment.Role{payment.Maker, payment.Checker} {
		person, err := s.payments.Approver(ctx, s.payments.At.ApprovalURL(), string(role))
		if err != nil {
			return err
		} else if d.State, err = person.Approve(ctx, d.ID, role, d.Digest); err != nil {
			return err
		}
		say("the %s signs in, and signs that digest with an SM2 key: %s", role, d.State)
	}
	say("the simulated core books it and loses its reply, so the bank asks what became of it")
	for d.State != "TX_SUCCESS" && err == nil && retry.Sleep(ctx, 50*time.Millisecond) {
		d, err = s.askPayments(ctx, "get_payment_draft", map[string]string{"draft_id": d.ID})
	}
	bookings, failure := s.payments.Bookings(ctx)
	if say("the agent reads %s, and the core has %d booking", d.State, len(bookings[d.ID])); len(bookings[d.ID]) != 1 {
		return errors.Join(errors.New("it was not booked exactly once"), err, failure)
	}
	return err
}

func (s *Stage) draft(ctx context.Context, purpose string) (draft, error) {
	return s.askPayments(ctx, "create_payment_draft", payment.Order{
		PayerAccount: "acct-1001", PayeeAccount: "acct-2001", PayeeName: "杭州示例贸易有限公司", Amount: "1200.50", Currency: "CNY", Purpose: purpose,
	})
}

func (s *Stage) askPayments(ctx context.Context, tool string, arguments any) (d draft, _ error) {
	agent, err := connect(ctx, "http://"+s.payments.Partner.Address+"/payments/mcp")
	if err != nil {
		return d, err
	}
	err = use(ctx, agent, tool, arguments, &d)
	return d, errors.Join(err, agent.Close())
}

func connect(ctx context.Context, endpoint string) (*mcp.ClientSession, error) {
	return mcp.NewClient(&mcp.Implementation{Name: "demo-agent", Version: "1"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: endpoint}, nil)
}

// offerDraft leaves one for the reader to approve.
func (s *Stage) offerDraft(ctx context.Context) {
	d, err := s.draft(ctx, "Invoice 8")
	if err != nil {
		fmt.Println("\nNo payment could be drafted:", err)
		return
	}
	fmt.Printf(`
A payment waits for you. Sign in as maker, add a passkey and approve. Then sign out, and do the same as checker:

  %s/drafts/%s

With no passkey at hand, sign the page's digest:  qifeng key approve %s DIGEST --role maker
Agents draft at http://%s/payments/mcp, and the simulated core's bookings are at http://%s/bookings.
`, s.payments.At.ApprovalURL(), d.ID, s.payments.Path("approvers/maker.key.pem"), s.payments.Partner.Address, s.payments.At.Sample)
}
