package access

import (
	"context"
	"encoding/json"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// A topic tells one of an Asker's questions from another.
type topic struct{ action, kind, id, currency string }

func (n Need) topics(yield func(topic) bool) {
	more := n.kind == "" || yield(topic{n.action, n.kind, n.id, n.currency})
	for i := 0; more && i < len(n.accounts); i++ {
		more = yield(topic{action: n.action, kind: "account", id: n.accounts[i]})
	}
}

func topicOf(q policy.Question) topic {
	currency, _ := q.Resource.Properties["currency"].(string)
	return topic{q.Action, q.Resource.Type, q.Resource.ID, currency}
}

// An Asker puts one caller's needs as questions.
type Asker struct {
	Caller           *identity.Caller
	Route, Operation string
	Class            call.Class
}

// facts returns what all its questions share.
func (a Asker) facts() (subject *policy.Entity, context policy.Properties) {
	c := a.Caller
	return &policy.Entity{Type: c.Kind, ID: c.Subject, Properties: policy.Properties{
			"app": c.App, "tenant": c.Tenant, "channel": c.Channel, "user_type": c.UserType, "branch": c.Branch, "data_scope": c.DataScope,
			"customer": c.Customer, "auth_strength": c.AuthStrength, "actor": c.Actor, "compliance_rating": c.ComplianceRating,
			"roles": c.Roles, "scopes": c.Scopes, "accounts": c.Accounts, "systems": c.Systems,
		}},
		policy.Properties{"proof": c.Proof, "address": c.Address, "route": a.Route, "operation": a.Operation, "level": string(a.Class.Level), "impact": string(a.Class.Impact)}
}

// questions returns each question once, as tasks share their accounts. It gives up at one too many, or when ctx ends.
func (a Asker) questions(ctx context.Context, needs []Need) (questions []policy.Question, _ error) {
	subject, circumstances := a.facts()
	asked := map[topic]bool{}
	for _, n := range needs {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for t := range n.topics {
			if asked[t] {
				continue
			} else if len(questions) == MaxQuestions {
				return nil, errQuestions
			}
			resource := policy.Entity{Type: t.kind, ID: t.id}
			if o := n.owner; t.kind == "task" {
				resource.Properties = policy.Properties{"owner_app": o.App, "owner_tenant": o.Tenant, "owner_subject": o.Subject, "created_by_caller": *o == a.Caller.Principal}
			} else if t.kind == "amount" {
				hundredths, _ := call.Hundredths(t.id)
				resource.Properties = policy.Properties{"hundredths": hundredths, "currency": t.currency}
			}
			asked[t], questions = true, append(questions, policy.Question{Subject: subject, Action: t.action, Resource: resource, Context: circumstances})
		}
	}
	return questions, nil
}

// A digest is equal for those that ask the same.
type digest [sm3.Size]byte

// digest takes the subject once, as it may hold thousands of accounts. It also returns the most questions that there can be.
func (a Asker) digest(needs []Need) (_ digest, size int) {
	hash := sm3.New()
	subject, circumstances := a.facts()
	parts := json.NewEncoder(hash)
	_ = parts.Encode([]any{subject, circumstances}) // plain values, into a hash
	for _, n := range needs {
		_ = parts.Encode([]any{n.action, n.kind, n.id, n.currency, n.owner, n.accounts})
		size += 1 + len(n.accounts)
	}
	return digest(hash.Sum(nil)), size
}
