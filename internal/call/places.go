package call

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/admission"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// MaxValues is the most customers, accounts or amounts that a request may name.
const MaxValues = 5000

// A Place is where a request holds values: "?name" in its query, or a path of
// members in its JSON body, as in "params.arguments.account". A list on the way is searched whole.
type Place []string

// ParsePlace reads a Place.
func ParsePlace(text string) (Place, error) {
	p := Place(strings.Split(text, "."))
	if strings.HasPrefix(text, "?") {
		p = Place{text}
	}
	if slices.Contains(p, "") || text == "?" {
		return nil, fmt.Errorf("%q is not a path such as params.arguments.account, nor a query parameter such as ?account", text)
	}
	return p, nil
}

// Places are searched together.
type Places []Place

// find refuses a request in which the upstream might find other values than it does.
// A value is a string, or a JSON number of the given form.
func (places Places) find(r *admission.Admitted, values []string, number *regexp.Regexp) ([]string, *Fault) {
	for _, p := range places {
		var err error
		if name, inQuery := strings.CutPrefix(p[0], "?"); inQuery {
			if len(r.Body) > 0 && isForm(r.Header["content-type"]) {
				return nil, Faultf(http.StatusUnsupportedMediaType, "bad_content_type", "this route is decided on its query, so the body may not be a form")
			}
			values, err = appendFromQuery(values, r.Target, name)
		} else if len(r.Body) > 0 {
			if fault := (Request{Header: r.Header, Body: r.Body}).CheckJSON(); fault != nil {
				return nil, fault
			}
			values, err = appendFromJSON(values, bytes.TrimSpace(r.Body), p, number)
		}
		if err == nil && slices.ContainsFunc(values, func(v string) bool { return v == "" || len(v) > MaxID }) {
			err = fmt.Errorf("a value must have 1 to %d bytes", MaxID)
		}
		if err != nil {
			return nil, BadRequest("%s: %v", strings.Join(p, "."), err)
		}
	}
	if values = slices.Compact(slices.Sorted(slices.Values(values))); len(values) > MaxValues {
		return nil, BadRequest("a request may name at most %d customers, accounts or amounts", MaxValues)
	}
	return values, nil
}

// isForm is true of a body whose fields many servers merge with the query's.
func isForm(contentType string) bool {
	contentType = strings.ToLower(contentType)
	return strings.Contains(contentType, "x-www-form-urlencoded") || strings.Contains(contentType, "multipart/")
}

func appendFromQuery(values []string, target, name string) ([]string, error) {
	_, text, _ := strings.Cut(target, "?")
	query, err := url.ParseQuery(text)
	if err != nil {
		return nil, errors.New("the query is malformed")
	}
	for given, found := range query {
		if base, _, _ := strings.Cut(given, "["); strings.EqualFold(base, name) { // some servers read these alike
			values = append(values, found...)
		}
	}
	return values, nil
}

func appendFromJSON(values []string, value []byte, path Place, number *regexp.Regexp) (_ []string, err error) {
	switch {
	case value == nil || value[0] == 'n':
	case value[0] == '[':
		for item := range jsonscan.Elements(value) {
			if item[0] == '[' { // each level would be parsed again
				return nil, errors.New("a list may not hold a list")
			}
			if values, err = appendFromJSON(values, item, path, number); err != nil {
				return nil, err
			}
		}
	case len(path) > 0:
		member, err := jsonscan.Pick(value, path[0])
		if err != nil {
			return nil, err
		}
		return appendFromJSON(values, member[0], path[1:], number)
	case value[0] == '"':
		values = append(values, string(jsonscan.Text(value)))
	case number.Match(value):
		values = append(values, string(value))
	default:
		return nil, errors.New("a value must be a string, or a plain number that every parser reads alike")
	}
	return values, nil
}
