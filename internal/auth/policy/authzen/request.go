package authzen

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
)

// An evaluation is a request, or an item of one.
type evaluation struct {
	Subject     *entity           `json:"subject,omitempty"`
	Action      *action           `json:"action,omitempty"`
	Resource    *entity           `json:"resource,omitempty"`
	Context     policy.Properties `json:"context,omitempty"`
	Evaluations []evaluation      `json:"evaluations,omitempty"`
}

type entity struct {
	Type       string            `json:"type"`
	ID         string            `json:"id"`
	Properties policy.Properties `json:"properties,omitempty"`
}

type action struct {
	Name string `json:"name"`
}

// encode states a subject or a context once if all the questions share it.
func encode(questions []policy.Question, escapeIDs bool) ([]byte, error) {
	if slices.ContainsFunc(questions, func(q policy.Question) bool { return q.Subject == nil }) {
		return nil, errors.New("it has no subject")
	}
	first := questions[0]
	subjectsDiffer := slices.ContainsFunc(questions, func(q policy.Question) bool { return !reflect.DeepEqual(q.Subject, first.Subject) })
	contextsDiffer := slices.ContainsFunc(questions, func(q policy.Question) bool { return !reflect.DeepEqual(q.Context, first.Context) })
	e := encoder{escapeIDs: escapeIDs}
	var request evaluation
	if !subjectsDiffer {
		request.Subject = e.entity(first.Subject)
	}
	if !contextsDiffer {
		request.Context = e.properties(first.Context)
	}
	items := make([]evaluation, len(questions))
	for i, q := range questions {
		items[i] = evaluation{Action: &action{q.Action}, Resource: e.entity(&q.Resource)}
		if subjectsDiffer {
			items[i].Subject = e.entity(q.Subject)
		}
		if contextsDiffer {
			items[i].Context = e.properties(q.Context)
		}
	}
	if e.err != nil {
		return nil, e.err
	} else if len(items) == 1 {
		request.Action, request.Resource = items[0].Action, items[0].Resource
	} else {
		request.Evaluations = items
	}
	return json.Marshal(request)
}

var keepPaths = strings.NewReplacer("+", "%20", "%2F", "/")

// An encoder's error is sticky.
type encoder struct {
	escapeIDs bool
	err       error
}

func (e *encoder) entity(from *policy.Entity) *entity {
	id := from.ID
	if e.escapeIDs {
		id = keepPaths.Replace(url.QueryEscape(id))
	}
	e.checkText(id)
	return &entity{from.Type, id, e.properties(from.Properties)}
}

func (e *encoder) properties(from policy.Properties) policy.Properties {
	to := make(policy.Properties, len(from))
	for name, value := range from {
		to[name] = value
		switch value := value.(type) {
		case bool, int64:
		case string:
			e.checkText(value)
		case []string:
			if e.checkText(value...); value == nil {
				to[name] = []string{} // not null
			}
		default:
			e.err = fmt.Errorf("the property %s may not be a %T", name, value)
		}
	}
	return to
}

// checkText refuses what JSON would alter, making two names one.
func (e *encoder) checkText(texts ...string) {
	for _, text := range texts {
		if !utf8.ValidString(text) {
			e.err = errors.New("it has text that is not UTF-8")
		}
	}
}
