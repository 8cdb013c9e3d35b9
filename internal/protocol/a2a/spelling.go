package a2a

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A shape has the members that A2A defines for an object, by their loose names.
type shape map[string]member

type member struct {
	name string
	// inside is the shape of its value or, for a list, of each item. Without one, the value is free.
	inside shape
	list   bool
	// obsolete marks a name from before 1.0, under which some servers still find what we check under another.
	obsolete bool
}

var (
	partShape = shapeOf("text raw url data mediaType filename metadata", member{name: "file", obsolete: true})

	messageShape = shapeOf("messageId contextId taskId role referenceTaskIds extensions metadata",
		member{name: "parts", inside: partShape, list: true}, member{name: "content", obsolete: true})

	configurationShape = shapeOf("acceptedOutputModes historyLength returnImmediately " + strings.Join(pushMembers, " "))

	sendShape = shapeOf("tenant metadata", member{name: "message", inside: messageShape},
		member{name: "configuration", inside: configurationShape}, member{name: "request", obsolete: true})

	// lookupShape is for the body of any other request.
	lookupShape = shapeOf(lookupMembers + " metadata")

	parameters = shapeOf(lookupMembers + " message configuration " + versionParameter)
)

const lookupMembers = "tenant id historyLength contextId status pageSize pageToken statusTimestampAfter includeArtifacts"

func shapeOf(free string, others ...member) shape {
	s := shape{}
	for name := range strings.FieldsSeq(free) {
		s[loosely(name)] = member{name: name}
	}
	for _, m := range others {
		s[loosely(m.name)] = m
	}
	return s
}

// loosely gives one name to all that a parser might read alike: protobuf's
// snake case, and any folding of case, which in Go and Java reaches beyond ASCII.
func loosely(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
}

// check refuses a valid JSON value in which a server could find a member that we do not.
func (s shape) check(object []byte, where string) error {
	if object[0] != '{' {
		return fmt.Errorf("%s must be one JSON object", where)
	}
	for name, value := range jsonscan.Members(object) {
		m, known := s[loosely(string(name))]
		var err error
		switch {
		case !known:
		case m.obsolete:
			err = fmt.Errorf("%s has %s, which is from before A2A %s", where, m.name, Version)
		case string(name) != m.name:
			err = fmt.Errorf("%s has %s spelt another way", where, m.name)
		case m.inside == nil || string(value) == "null":
		case m.list:
			err = m.inside.checkEach(value, m.name)
		default:
			err = m.inside.check(value, m.name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s shape) checkEach(list []byte, name string) error {
	if list[0] != '[' {
		return fmt.Errorf("%s must be a list", name)
	}
	where := "an item of " + name
	for item := range jsonscan.Elements(list) {
		if err := s.check(item, where); err != nil {
			return err
		}
	}
	return nil
}
