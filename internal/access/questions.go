package access

import (
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/identity"
	"github.com/qifeng-gateway/qifeng/internal/pdp"
)

// A topic tells one of an Asker's questions from another.
type topic struct{ action, kind, id string }

func (n Need) topics(yield func(topic) bool) {
	more := n.kind == "" || yield(topic{n.action, n.kind, n.id})
	for i := 0; more && i < len(n.accounts); i++ {
		more = yield(topic{n.action, "account", n.accounts[i]})
	}
}

// An Asker puts one caller's needs as questions.
type Asker struct {
	Caller           *identity.Caller
	Route, Operation string
	Class            call.Class
}

// questions returns each question once, as tasks share their accounts. It stops at one too many.
func (a Asker) questions(needs []Need) (questions []pdp.Question) {
	c := a.Caller
	subject := &pdp.Entity{Type: c.Kind, ID: c.Subject, Properties: pdp.Properties{
		"app": c.App, "tenant": c.Tenant, "channel": c.Channel, "user_type": c.UserType, "branch": c.Branch, "data_scope": c.DataScope,
		"customer": c.Customer, "auth_strength": c.AuthStrength, "actor": c.Actor,
		"roles": orEmpty(c.Roles), "scopes": orEmpty(c.Scopes), "accounts": orEmpty(c.Accounts),
	}}
	context := pdp.Properties{"proof": c.Proof, "address": c.Address, "route": a.Route, "operation": a.Operation, "level": string(a.Class.Level), "impact": string(a.Class.Impact)}
	asked := map[topic]bool{}
	for _, n := range needs {
		for t := range n.topics {
			if asked[t] || len(questions) > MaxQuestions {
				continue
			}
			resource := pdp.Entity{Type: t.kind, ID: t.id}
			if o := n.owner; t.kind == "task" {
				resource.Properties = pdp.Properties{"owner_app": o.App, "owner_tenant": o.Tenant, "owner_subject": o.Subject, "created_by_caller": *o == c.Principal}
			} else if t.kind == "amount" {
				hundredths, _ := call.Hundredths(t.id)
				resource.Properties = pdp.Properties{"hundredths": hundredths}
			}
			asked[t], questions = true, append(questions, pdp.Question{Subject: subject, Action: t.action, Resource: resource, Context: context})
		}
	}
	return questions
}

func orEmpty(list []string) []string {
	if list == nil {
		return []string{}
	}
	return list
}
