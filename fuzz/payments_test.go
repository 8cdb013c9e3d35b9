package fuzz

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/services/payments"
)

var paymentKillsFlag = flag.Int("payment-kills", 8, "the number of kills in TestPaymentsOutliveKills")

// A paymentHistory is what the people have signed, and what the database and the core hold at the end.
type paymentHistory struct {
	signed   map[string]bool           // role and digest
	told     map[string]payments.State // the first final state that an agent has read
	drafts   []payments.Draft
	bookings map[string][]payment.Submission
}

// check holds the history to the claims of model/payment.pml.
func (h paymentHistory) check() (problems error) {
	accounted := 0
	for _, d := range h.drafts {
		id := d.Intent.DraftID
		failf := func(text string) { problems = errors.Join(problems, fmt.Errorf("%s %s: %+v", id, text, d.Steps)) }
		booked := h.bookings[id]
		if accounted += min(len(booked), 1); len(booked) > 1 {
			failf("was booked twice")
		}
		for _, b := range booked {
			if digest := b.Intent.Digest(); !h.signed["maker"+digest] || !h.signed["checker"+digest] || digest != d.Intent.Digest() {
				failf("was booked unapproved")
			}
		}
		atCore := slices.ContainsFunc(d.Steps, func(s payments.Step) bool { return s.State == payments.Submitting })
		if (d.State == payments.Success) != (len(booked) > 0) || atCore && d.Statement == nil {
			failf("was closed while unknown")
		}
		if told := h.told[id]; told != "" && told != d.State {
			failf("has left a final state")
		}
	}
	if accounted != len(h.bookings) {
		problems = errors.Join(problems, errors.New("the core has booked a draft that the database lacks"))
	}
	return problems
}

func TestThePaymentCheckerFindsEachFault(t *testing.T) {
	intent := payment.Intent{DraftID: "d"}
	for says, spoil := range map[string]func(*paymentHistory){
		"<nil>":          func(*paymentHistory) {},
		"twice":          func(h *paymentHistory) { h.bookings["d"] = append(h.bookings["d"], h.bookings["d"]...) },
		"unapproved":     func(h *paymentHistory) { delete(h.signed, "checker"+intent.Digest()) },
		"while unknown":  func(h *paymentHistory) { h.drafts[0].State = payments.Aborted },
		"a final state":  func(h *paymentHistory) { h.told["d"] = payments.Refused },
		"database lacks": func(h *paymentHistory) { h.drafts = nil },
	} {
		h := paymentHistory{
			map[string]bool{"maker" + intent.Digest(): true, "checker" + intent.Digest(): true}, map[string]payments.State{},
			[]payments.Draft{{Intent: intent, State: payments.Success}}, map[string][]payment.Submission{"d": {{Intent: intent}}},
		}
		if spoil(&h); !strings.Contains(fmt.Sprint(h.check()), says) {
			t.Errorf("want %q, got %v", says, h.check())
		}
	}
}

// A paymentRun has agents draft, revise and withdraw, and people approve, whatever is down.
type paymentRun struct {
	*deployment.Services
	people map[payment.Role]*deployment.Approver
	served atomic.Int64

	mu sync.Mutex
	paymentHistory
}

type shownDraft struct {
	ID     string         `json:"draft_id"`
	Digest string         `json:"intent_digest"`
	State  payments.State `json:"state"`
}

// use returns nothing during an outage.
func (r *paymentRun) use(ctx context.Context, tool string, arguments map[string]string) (d shownDraft) {
	agent, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: "http://" + r.Partner.Address + "/payments/mcp"}, nil)
	if err != nil {
		return d
	}
	defer func() { _ = agent.Close() }()
	if result, err := agent.CallTool(ctx, &mcp.CallToolParams{Name: tool + "_payment_draft", Arguments: arguments}); err == nil && !result.IsError {
		_ = json.Unmarshal(testkit.Must(json.Marshal(result.StructuredContent)), &d)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Index(payments.States, d.State) >= slices.Index(payments.States, payments.Success) {
		r.told[d.ID] = cmp.Or(r.told[d.ID], d.State)
	}
	return d
}

func (r *paymentRun) approve(ctx context.Context, d shownDraft, role payment.Role) {
	r.mu.Lock()
	r.signed[string(role)+d.Digest] = true
	r.mu.Unlock()
	for retry.Sleep(ctx, 5*time.Millisecond) { // an answer may be lost after its approval was stored
		if _, err := r.people[role].Approve(ctx, d.ID, role, d.Digest); err == nil || strings.HasPrefix(err.Error(), "409") {
			return
		}
	}
}

func (r *paymentRun) pay(ctx context.Context, random *rand.Rand) {
	order := map[string]string{
		"payer_account": "acct-1001", "payee_account": "b", "payee_name": "n", "currency": "USD", "amount": []string{"5", "5", "5", "2000000"}[random.IntN(4)],
		"purpose": []string{"p", "p", "p", "[lose the reply]", "[lose the request]"}[random.IntN(5)],
	}
	d := r.use(ctx, "create", order)
	if d.ID == "" {
		return
	}
	r.approve(ctx, d, payment.Maker)
	var rival sync.WaitGroup // of the checker's
	switch order["draft_id"], order["amount"] = d.ID, "6"; random.IntN(8) {
	case 0:
		rival.Go(func() { r.use(ctx, "withdraw", map[string]string{"draft_id": d.ID}) })
	case 1:
		rival.Go(func() { r.use(ctx, "create", order) })
	case 2:
		rival.Go(func() { r.approve(ctx, d, payment.Checker) })
	}
	r.approve(ctx, d, payment.Checker)
	r.served.Add(1)
	rival.Wait()
	r.use(ctx, "get", map[string]string{"draft_id": d.ID})
}

func (r *paymentRun) list(ctx context.Context, flags ...string) (drafts []payments.Draft, _ error) {
	lines, err := r.Run(ctx, append([]string{"payments", "list", "--json"}, flags...)...)
	for line := range strings.Lines(lines) {
		var d payments.Draft
		if err == nil && json.Unmarshal([]byte(line), &d) == nil {
			drafts = append(drafts, d)
		}
	}
	return drafts, err
}

// abortAll is an operator in a hurry, who may overtake a submission.
func (r *paymentRun) abortAll(ctx context.Context) (left int) {
	unknown, err := r.list(ctx)
	for _, d := range unknown {
		if d.State == payments.Pending && !d.Abort {
			_, _ = r.Run(ctx, "payments", "abort", d.Intent.DraftID)
		}
	}
	if err != nil {
		return -1
	}
	return len(unknown)
}

func TestPaymentsOutliveKills(t *testing.T) {
	t.Parallel()
	server := testkit.StartPostgres(t)
	r := &paymentRun{Services: testkit.Must(deployment.NewServices(buildCommand(t, false), t.TempDir(), "payments")), people: map[payment.Role]*deployment.Approver{}}
	r.signed, r.told = map[string]bool{}, map[string]payments.State{}
	t.Cleanup(func() { must(t, r.Stop()) })
	must(t, errors.Join(r.Edit("gateway.yaml", "services.db", server.URL), r.Edit("gateway.yaml", "core.pub.pem]", "core.pub.pem]\n      timeout: 1s")))
	other := testkit.FreeAddress()
	must(t, os.WriteFile(r.Path("second.yaml"), testkit.Must(os.ReadFile(r.Config(0))), 0o600))
	must(t, errors.Join(r.Edit("second.yaml", r.At.Payments, other+"\"\n    url: \"http://"+r.At.Payments), r.Edit("second.yaml", r.At.Approval, testkit.FreeAddress())))
	second := r.Service("payments", "second.yaml", other)
	must(t, r.Start(t.Context()))
	for _, role := range []payment.Role{payment.Maker, payment.Checker} {
		r.people[role] = testkit.Must(r.Approver(t.Context(), r.At.ApprovalURL(), string(role)))
	}

	var clients sync.WaitGroup
	paying, stop := context.WithCancel(t.Context())
	defer stop()
	for c := range uint64(3) {
		clients.Go(func() {
			for random := rand.New(rand.NewPCG(cmp.Or(*seedFlag, 1), c)); retry.Sleep(paying, 150*time.Millisecond); {
				r.pay(paying, random)
			}
		})
	}
	clients.Go(func() { retry.Every(paying, 2*time.Second, func() { r.abortAll(paying) }) })
	kills := killServices(t, *paymentKillsFlag, []*child.Process{r.Payments, r.Payments, r.Payments, second, second, r.Sample, r.Gateways[0], nil}, server, &r.served)
	stop()
	clients.Wait()

	for deadline := time.Now().Add(6 * time.Minute); r.abortAll(t.Context()) != 0; time.Sleep(300 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("some never end:\n%s", testkit.Must(r.Run(t.Context(), "payments", "list")))
		}
	}
	r.drafts, r.bookings = testkit.Must(r.list(t.Context(), "--state", "all")), testkit.Must(r.Bookings(t.Context()))
	ends, interrupted := map[payments.State]int{}, 0
	for _, d := range r.drafts {
		if ends[d.State]++; d.Intent.Purpose == "p" && slices.ContainsFunc(d.Steps, func(s payments.Step) bool { return s.State == payments.Pending }) {
			interrupted++
		}
	}
	t.Logf("kills %v; drafts %v, of which a kill sent %d to reconciliation", kills, ends, interrupted)
	must(t, r.check())
}
