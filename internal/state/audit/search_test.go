package audit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestSearch(t *testing.T) {
	today(t, func(t *testing.T) {
		b := newBank(t)
		l := b.open()
		using := func(subject, definition string, resources ...string) Call {
			return Call{Request: "ab" + subject, App: "app", Subject: subject, Tool: "report", Definition: definition, Resources: resources}
		}
		ends := func(c Call, o Outcome) { l.Conclude(testkit.Must(l.Intend(c)), "", o) }
		long := strings.Repeat("长", 1000)

		testkit.Must(l.Intend(using("died", "01d")))
		crash(l)
		l = b.open()
		slow := testkit.Must(l.Intend(using("slow", "01d")))
		serve(l, using("whole", "01d", "account:7"))
		serve(l, using("whole", "01d", "customer:7"))
		ends(using("failed", "01d"), Outcome{Status: 500})
		ends(using("empty", "01d"), Outcome{Status: 200, End: "denied"})
		l.Refuse(using("refused", "01d", slices.Repeat([]string{"task:t"}, 100)...), Outcome{Status: 403, Code: "denied", Alert: true})
		time.Sleep(2 * time.Millisecond)
		middle := time.Now().Truncate(time.Millisecond)
		serve(l, using("newer", "2e", "uri:"+long))
		serve(l, Call{App: "other", Subject: "line\nbreak\""})
		l.Conclude(slow, "", Outcome{Status: 200, End: Aborted, Events: 1})
		testkit.Must(l.Intend(using("open", "2e")))
		b.succeed(l.Close())

		for want, query := range map[string]Query{
			"died whole whole failed empty refused slow": {Tool: "report", Definition: "01D"},
			"whole whole slow":                           {Definition: "01d", Results: []Result{Received}},
			"failed empty":                               {Results: []Result{Nothing}},
			"died open":                                  {Results: []Result{Unknown}},
			"refused":                                    {Alerts: true},
			"whole whole":                                {Resource: "7"},
			"whole":                                      {Resource: "account:7"},
			"newer":                                      {Resource: long},
			"":                                           {Resource: long + "x"},
			"line\nbreak\"":                              {App: "other"},
			"empty":                                      {Request: "ABem"},
			"failed":                                     {Subject: "failed"},
			"newer slow open":                            {Since: middle, App: "app"},
			"died":                                       {Until: middle, Results: []Result{Unknown}},
		} {
			var got []string
			report, err := b.source.Search(query, func(r *Record) error { got = append(got, r.Subject); return nil })
			if b.succeed(err); strings.Join(got, " ") != want || report.Err() != nil {
				t.Errorf("%.200v: got %q, want %q", query, got, want)
			}
		}

		recipients, _, err := b.source.Recipients(Query{Tool: "report", Definition: "01d"})
		b.succeed(err)
		var got []string
		for _, r := range recipients {
			got = append(got, fmt.Sprint(r.Subject, " ", r.Received, r.Unknown))
		}
		if want := []string{"died 0 1", "slow 1 0", "whole 2 0"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if refusal := b.entries(KindRefusal)[0]; len(refusal.Resources) != maxListed || refusal.Omitted != 100-maxListed {
			t.Errorf("got %+v", refusal)
		}
	})
}

func TestLocator(t *testing.T) {
	for uri, want := range map[string]string{
		"/http/a@b/c?secret":                  "/http/a@b/c",
		"/http/a;jsessionid=secret":           "/http/a",
		"https://me:secret@x@bank/a@b#secret": "https://bank/a@b",
		"https://me:sec;ret@bank/a;secret":    "https://bank/a",
		"file:///reports/7":                   "file:///reports/7",
		"DATA:text/plain,secret":              "data:",
		"urn:report:7":                        "urn:report:7",
		"":                                    "",
	} {
		if got := Locator(uri); got != want {
			t.Errorf("%s: got %s, want %s", uri, got, want)
		}
	}
}
