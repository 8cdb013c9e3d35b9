package a2a

import (
	"net/url"
	"strings"
)

// The profile signs no path with an escaped delimiter. A task whose ID needs one
// is named in the query, and this stands for it in the path: /tasks/-:cancel?id=a%2Fb.
const taskInQuery = "-"

func fitsSignedPath(id string) bool {
	return strings.Trim(id, ".") != "" && !strings.ContainsAny(id, `/\:;?#%`)
}

// TaskTarget returns how a signed request names a task, below a route or a tenant.
// The verb is empty, ":cancel" or ":subscribe".
func TaskTarget(below, id, verb string, query url.Values) string {
	if fitsSignedPath(id) {
		return withQuery(TaskPath(below, id)+verb, query)
	}
	named := url.Values{"id": {id}}
	for name, values := range query {
		if name != "id" || len(values) > 1 || values[0] != id { // what disagrees stays, to be refused
			named[name] = append(named[name], values...)
		}
	}
	return withQuery(below+"tasks/"+taskInQuery+verb, named)
}

func withQuery(path string, query url.Values) string {
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

// TaskPath returns where a server has a task, below a route or a tenant.
func TaskPath(below, id string) string {
	if strings.Trim(id, ".") == "" {
		return below + "tasks/" + strings.Repeat("%2E", len(id))
	}
	return below + "tasks/" + strings.ReplaceAll(url.PathEscape(id), ":", "%3A")
}

// cutVerb splits what follows "tasks/". An ID may hold colons of its own.
func cutVerb(rest string) (id, verb string) {
	for _, verb := range []string{":cancel", ":subscribe"} {
		if id, found := strings.CutSuffix(rest, verb); found {
			return id, verb
		}
	}
	return rest, ""
}

// A taskTarget is a request's target that names a task, taken apart.
type taskTarget struct {
	below, id, verb string
	query           url.Values
}

func readTaskTarget(route, target string) (t taskTarget, ok bool) {
	path, query, _ := strings.Cut(strings.TrimPrefix(target, route), "?")
	tenant, rest, named := strings.Cut("/"+path, "/tasks/")
	if !named || strings.Count(tenant, "/") > 1 || strings.Contains(rest, pushPath) {
		return t, false
	}
	var idErr, queryErr error
	t.below = route + (tenant + "/")[1:]
	t.id, t.verb = cutVerb(rest)
	t.id, idErr = url.PathUnescape(t.id)
	t.query, queryErr = url.ParseQuery(query)
	return t, t.id != "" && idErr == nil && queryErr == nil
}

// Signable returns a client's target on a route in the form that can be signed. Most are so already.
func Signable(route, target string) string {
	t, ok := readTaskTarget(route, target)
	if !ok || fitsSignedPath(t.id) && !strings.Contains(strings.ToUpper(target), "%2E") {
		return target
	}
	return TaskTarget(t.below, t.id, t.verb, t.query)
}

// Native undoes Signable, for a server below this path. It also drops a version's patch number, which the SDKs refuse.
func Native(server, target string) string {
	if strings.Contains(target, versionParameter) {
		target = patchedParameter.ReplaceAllString(target, "$1")
	}
	t, ok := readTaskTarget(server, target)
	if t.id == taskInQuery && t.query.Get("id") != "" {
		t.id = t.query.Get("id")
		t.query.Del("id")
	} else if !ok || fitsSignedPath(t.id) {
		return target
	}
	return withQuery(TaskPath(t.below, t.id)+t.verb, t.query)
}
