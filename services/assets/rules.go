package assets

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
)

// These are all the rules of who may have which asset. They only compute.

// A refusal is told to the agent, and its code goes to the audit log.
type refusal struct{ code, text string }

func (r refusal) Error() string { return r.code + ": " + r.text }

var (
	errNoScope   = refusal{"no_scope", "the bank's directory gives this caller no such scope"}
	errTwoScopes = refusal{"conflicting_scope", "the bank's directory gives this caller several scopes; name the application, and if need be the environment and the service"}
	errNoSession = refusal{"no_session", "this caller has no such session, or it has expired; call open_session"}
	errEnded     = refusal{"session_ended", "an asset that this session loaded has been revoked; discard all that it loaded, and call open_session"}
	errRevoked   = refusal{"asset_revoked", "this version has been revoked; a new session may have another"}
	errAltered   = refusal{asset.Altered, "what is stored does not match the registry's digest, and the bank has been alerted"}
	// errOutOfReach is also for what does not exist, so that nobody can tell the two apart.
	errOutOfReach = refusal{"evidence_missing", "this session has no such asset in its scope; treat that as evidence which is missing, and not as proof that there is none"}
)

// seatOf returns a caller's scope. What the request has asked for only chooses among those that the directory gives it.
func seatOf(dir *config.Directory, p identity.Principal, asked config.Seat) (config.Seat, error) {
	var seats []config.Seat
	for _, seat := range slices.Concat(dir.Seats[[2]string{p.App, p.Subject}], dir.Seats[[2]string{p.App, "*"}]) {
		if fits(dir.Applications[seat.Application].Tenant, p.Tenant) &&
			fits(asked.Application, seat.Application) && fits(asked.Environment, seat.Environment) && fits(asked.Service, seat.Service) && fits(asked.Channel, seat.Channel) {
			seats = append(seats, seat)
		}
	}
	if len(seats) == 0 {
		return config.Seat{}, errNoScope
	} else if len(seats) > 1 {
		return config.Seat{}, errTwoScopes
	}
	return seats[0], nil
}

func fits(wanted, given string) bool { return wanted == "" || wanted == given }

// packagesOf returns those from which an application may have anything, its own first.
func packagesOf(a *config.Application) []string {
	packages := []string{"apps/" + a.ID, pack.Platform}
	for _, domain := range a.Domains {
		packages = append(packages, "domains/"+domain)
	}
	for _, id := range a.DependsOn {
		packages = append(packages, "apps/"+id)
	}
	for _, grant := range a.Grants {
		if !slices.Contains(packages, grant.Package) {
			packages = append(packages, grant.Package)
		}
	}
	return packages
}

// A view is a session at one moment. Its versions are those that it froze, and its rights and revocations are the current ones.
type view struct {
	*Session
	application     *config.Application
	classes         []string
	grace           time.Duration
	frozen, present map[string]*shelf
}

// version returns the one of an asset that the session has, or nil.
func (v *view) version(id string) *pack.Header {
	frozen := v.frozen[pack.PackageOf(id)]
	if frozen == nil {
		return nil
	}
	channel := Stage(slices.Index(Stages, v.Channel))
	h, present := frozen.Entries[id].from(channel), v.present[frozen.Package].Entries[id]
	if h == nil || h.Kind == asset.Evals || !v.isInScope(h) || !v.mayRead(h) || !h.ValidUntil.IsZero() && v.Opened.After(h.ValidUntil.Add(v.grace)) {
		return nil
	} else if now := cmp.Or(present.onTrial(channel), present.last()); now != nil && !v.mayRead(now) { // it has been classed higher since
		return nil
	}
	return h
}

func (v *view) isInScope(h *pack.Header) bool {
	phase := h.Phase == pack.Generic || h.Phase == v.Phase || v.Phase == pack.Generic && !h.Kind.Stands()
	return phase && fits(h.Tenant, v.Caller.Tenant) && fits(h.Environment, v.Environment) && (fits(h.Service, v.Service) || pack.Application(h.ID) != v.Application && pack.Application(h.ID) != "")
}

// mayRead gives all of the primary application's, a dependency's contracts, and whatever is granted.
func (v *view) mayRead(h *pack.Header) bool {
	layer, id, _ := strings.Cut(pack.PackageOf(h.ID), "/")
	switch {
	case !slices.Contains(v.classes, h.DataClass):
		return false
	case layer == pack.Platform:
		return true
	case layer == "domains":
		return slices.Contains(v.application.Domains, id)
	case id == v.Application:
		return true
	}
	return h.Kind.IsFound() && (h.Contract && slices.Contains(v.application.DependsOn, id) ||
		slices.ContainsFunc(v.application.Grants, func(g config.AssetGrant) bool {
			return slices.Contains(g.Assets, h.ID) && time.Now().Before(g.NotAfter)
		}))
}

func (v *view) isRevoked(version asset.Version) bool {
	present := v.present[pack.PackageOf(version.ID)]
	return present != nil && present.isRevoked(version)
}

// offered is version, for what the session is given without naming it.
func (v *view) offered(id string) *pack.Header {
	h := v.version(id)
	if h == nil || v.isRevoked(h.Version) {
		return nil
	} else if e := v.frozen[pack.PackageOf(id)].Entries[id]; e.Status == Deprecated && e.At[Production] == h {
		return nil
	}
	return h
}

// overlays returns the primary application's assets of a kind that extend or supersede another.
func (v *view) overlays(id string, kind asset.Kind) (found []*pack.Header) {
	for _, own := range v.frozen["apps/"+v.Application].overlays[id] {
		if h := v.offered(own); h != nil && h.Kind == kind && (h.Extends == id || h.Supersedes == id) {
			found = append(found, h)
		}
	}
	return found
}

// candidates are all that a search may find. It sees nothing else.
func (v *view) candidates() (found []*pack.Header) {
	for _, pkg := range slices.Sorted(maps.Keys(v.frozen)) {
		for _, id := range v.frozen[pkg].ids {
			if h := v.offered(id); h != nil && h.Kind.IsFound() && v.overlays(id, asset.Skill) == nil {
				found = append(found, h)
			}
		}
	}
	return found
}

// standing are given by scope, and never by matching: the platform's instructions, the phase's, the profile and the environment.
func (v *view) standing() (given []*pack.Header) {
	for _, pkg := range []string{pack.Platform, "apps/" + v.Application} {
		for _, id := range slices.Backward(v.frozen[pkg].standing) {
			if h := v.offered(id); h != nil {
				given = append(given, h)
			}
		}
	}
	return given
}
