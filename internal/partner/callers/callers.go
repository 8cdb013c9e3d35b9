// Package callers tells which local program is calling the adapter.
package callers

import (
	"context"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// Header carries a caller's token where Authorization is taken.
const Header = "Qifeng-Caller-Token"

// A Caller is known by either its UID or its Token.
type Caller struct {
	Name    string
	UID     *uint32
	Token   string
	Permits call.Permits
}

// Stranger is whoever is not on the list. It has no permits.
var Stranger = &Caller{}

// A List is all the callers that are served.
type List []*Caller

type callerKey struct{}

// From returns the Caller that Identify found, or nil if no list applies.
func From(ctx context.Context) *Caller {
	caller, _ := ctx.Value(callerKey{}).(*Caller)
	return caller
}

// Identify notes each request's Caller for the adapter, and takes callers' tokens out of it.
func (l List) Identify(adapter http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = r.Clone(context.WithValue(r.Context(), callerKey{}, l.callerOf(r)))
		r.Header.Del(Header)
		if others := slices.DeleteFunc(r.Header["Authorization"], func(v string) bool { return l.byToken(Bearer(v)) != Stranger }); len(others) > 0 {
			r.Header["Authorization"] = others
		} else {
			r.Header.Del("Authorization")
		}
		adapter.ServeHTTP(w, r)
	})
}

func (l List) callerOf(r *http.Request) *Caller {
	if own := r.Header.Values(Header); own != nil {
		return l.byToken(strings.Join(own, ", "))
	}
	if caller := l.byToken(Bearer(r.Header.Get("Authorization"))); caller != Stranger {
		return caller
	}
	uid, known := r.Context().Value(peerKey{}).(uint32)
	for _, caller := range l {
		if known && caller.UID != nil && *caller.UID == uid {
			return caller
		}
	}
	return Stranger
}

// byToken compares digests, so that not even a length shows in the time taken.
func (l List) byToken(token string) *Caller {
	found, got := Stranger, sm3.Sum([]byte(token))
	for _, caller := range l {
		if want := sm3.Sum([]byte(caller.Token)); subtle.ConstantTimeCompare(got[:], want[:]) == 1 && caller.Token != "" {
			found = caller
		}
	}
	return found
}

// Bearer returns the token in an Authorization value, or "" if it has another form.
func Bearer(authorization string) string {
	if words := strings.Fields(authorization); len(words) == 2 && strings.EqualFold(words[0], "Bearer") {
		return words[1]
	}
	return ""
}
