package a2a_test

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

func TestFold(t *testing.T) {
	const bare = `{"task":{"id":"t"}}`
	status := func(members string) string { return `{"statusUpdate":{` + members + `}}` }
	put := func(artifact string) string { return `{"artifactUpdate":{"artifact":` + artifact + `}}` }
	add := func(artifact string) string { return `{"artifactUpdate":{"append":true,"artifact":` + artifact + `}}` }
	for name, c := range map[string]struct {
		events []string
		want   string // the task's members, in order of name
	}{
		"values keep their bytes": {
			[]string{`{"task":{"x":12345678901234567890.10,"id":"<t>"}}`},
			`"id":"<t>","x":12345678901234567890.10`},
		"a snapshot replaces everything": {
			[]string{bare, put(`{"artifactId":"a","parts":[1]}`), `{"message":{}}`, `{"task":{"id":"t","x":1}}`, add(`{"artifactId":"a","parts":[2]}`)},
			`"artifacts":[{"artifactId":"a","parts":[2]}],"id":"t","x":1`},
		"an update comes first": {
			[]string{status(`"taskId":"t","contextId":"c","status":{"state":"A"}`)},
			`"contextId":"c","id":"t","status":{"state":"A"}`},
		"a replaced status leaves its message in the history": {
			[]string{bare, status(`"status":{"message":{"messageId":"1"}}`), status(`"status":{"message":null}`), status(`"status":{"message":{"messageId":"2"}}`)},
			`"history":[{"messageId":"1"}],"id":"t","status":{"message":{"messageId":"2"}}`},
		"but not twice": {
			[]string{`{"task":{"history":[{"messageId":"1"},{"messageId":"2"}],"status":{"message":{"messageId":"1"}}}}`, status(`"status":{}`)},
			`"history":[{"messageId":"1"},{"messageId":"2"}],"status":{}`},
		"messages without an ID are all kept": {
			[]string{bare, `{"message":{"n":1}}`, `{"message":{"n":2}}`},
			`"history":[{"n":1},{"n":2}],"id":"t"`},
		"metadata is merged, and the status stays": {
			[]string{`{"task":{"metadata":{"a":1,"b":1},"status":{"state":"A"}}}`, status(`"metadata":{"b":2,"c":2}`)},
			`"metadata":{"a":1,"b":2,"c":2},"status":{"state":"A"}`},
		"chunks join a snapshot's artifact": {
			[]string{`{"task":{"artifacts":[{"artifactId":"a","name":"n","metadata":{"a":1},"parts":[1]}]}}`, add(`{"artifactId":"\u0061","metadata":{"b":2},"parts":[2,3]}`)},
			`"artifacts":[{"artifactId":"a","metadata":{"a":1,"b":2},"name":"n","parts":[1,2,3]}]`},
		"an artifact is replaced in its place": {
			[]string{bare, put(`{"artifactId":"b","name":"n","parts":[1]}`), put(`{"artifactId":"a","parts":[2]}`), put(`{"artifactId":"b","parts":[3]}`)},
			`"artifacts":[{"artifactId":"b","parts":[3]},{"artifactId":"a","parts":[2]}],"id":"t"`},
		"what a recorder lets pass does no harm": {
			[]string{bare, `{"other":1}`, `[]`, `{"message":"ping"}`, `{"statusUpdate":7}`, put(`null`), put(`"a"`)},
			`"id":"t"`},
	} {
		t.Run(name, func(t *testing.T) {
			var fold a2a.Fold
			for _, event := range c.events {
				data := []byte(event)
				if err := fold.Add(data); err != nil {
					t.Fatalf("%s: %v", event, err)
				}
				clear(data)  // the fold may not point into it
				fold.Event() // and looking changes nothing
			}
			if got, want := string(fold.Event()), `{"task":{`+c.want+`}}`; got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
}

func TestFoldRefusesWhatIsNoEvent(t *testing.T) {
	for _, event := range []string{`{"task":`, `{"task":{},"message":{}}`} {
		if new(a2a.Fold).Add([]byte(event)) == nil {
			t.Errorf("%s was taken", event)
		}
	}
}
