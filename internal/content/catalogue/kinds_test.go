package catalogue

import "testing"

func TestATemplateReachesWhateverAServerMightServeFromIt(t *testing.T) {
	for template, uris := range map[string]map[string]bool{
		"bank://a/{id}":         {"bank://a/1": true, "BANK://A/1/": true, "bank://a/1?x=/": true, "bank://a/{id}": true, "bank://a/1/b": false, "bank://ab/1": false},
		"bank://a/{id}/b.txt":   {"bank://a/1/b.txt#c": true, "bank://a/1/bxtxt": false, "bank://a/1": false},
		"file:///{+path}":       {"file:///a/b/c": true, "bank://a": false},
		"bank://a{/rest*}{?q}":  {"bank://a": true, "bank://a/b/c?q=1": true},
		"bank://(no variables)": {"bank://(no variables)": true, "bank://no variables": false},
	} {
		for uri, want := range uris {
			if reachOf(template).MatchString(uri) != want {
				t.Errorf("%s, %s: want %v", template, uri, want)
			}
		}
	}
}
