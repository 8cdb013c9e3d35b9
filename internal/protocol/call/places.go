package call

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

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

func (p Place) String() string { return strings.Join(p, ".") }

func (p Place) inQuery() bool { return p[0][0] == '?' }

// Places are searched together.
type Places []Place

// Has reports whether the place is among them.
func (places Places) Has(p Place) bool {
	return slices.ContainsFunc(places, func(other Place) bool { return slices.Equal(p, other) })
}

// A search goes through one place. It refuses a request in which the upstream might find other values than it does.
type search struct {
	// A value is a string, or a JSON number of this form.
	number *regexp.Regexp
	take   func(value string) error
	// gap says that the place is absent, null or an empty list, be it in one item
	// of a list. lastGap says that only the place's last name was wanting there.
	gap, lastGap bool
	count        int
}

func (s *search) found(value string) error {
	if value == "" || len(value) > MaxID {
		return fmt.Errorf("a value must have 1 to %d bytes", MaxID)
	}
	s.count++
	return s.take(value)
}

func (s *search) wanting(rest Place) { s.gap, s.lastGap = true, s.lastGap || len(rest) == 0 }

func (s *search) query(target, name string) error {
	base, _, _ := strings.Cut(name, "[")
	values, err := valuesInQuery(target, base)
	if err != nil {
		return err
	}
	for _, value := range values {
		if err := s.found(value); err != nil {
			return err
		}
	}
	// To a server that tells the spellings apart, another one names nothing.
	_, text, _ := strings.Cut(target, "?")
	if query, _ := url.ParseQuery(text); !query.Has(name) {
		s.wanting(nil)
	}
	return nil
}

func (s *search) json(value []byte, path Place) error {
	switch {
	case len(value) == 0 || value[0] == 'n':
		s.wanting(path)
		return nil
	case value[0] == '[':
		return s.list(value, path)
	case len(path) > 0:
		member, err := jsonscan.Pick(value, path[0])
		if err != nil {
			return err
		}
		return s.json(member[0], path[1:])
	case value[0] == '"':
		return s.found(string(jsonscan.Text(value)))
	case s.number.Match(value):
		return s.found(string(value))
	}
	return errors.New("a value must be a string, or a plain number that every parser reads alike")
}

func (s *search) list(list []byte, path Place) error {
	empty := true
	for item := range jsonscan.Elements(list) {
		if empty = false; item[0] == '[' { // each level would be parsed again
			return errors.New("a list may not hold a list")
		}
		if err := s.json(item, path); err != nil {
			return err
		}
	}
	if empty {
		s.wanting(path)
	}
	return nil
}

// answers looks for the place's last name in what a client answers to elicitations, which are flat. None need have it.
func (s search) answers(responses []byte, p Place) error {
	for _, response := range jsonscan.Members(responses) {
		if err := s.json(response, Place{"content", p[len(p)-1]}); err != nil {
			return err
		}
	}
	return nil
}

// isForm is true of a body whose fields many servers merge with the query's.
func isForm(contentType string) bool {
	contentType = strings.ToLower(contentType)
	return strings.Contains(contentType, "x-www-form-urlencoded") || strings.Contains(contentType, "multipart/")
}

func valuesInQuery(target, name string) (values []string, _ error) {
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
