package config

import (
	"os/user"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

const minCallerToken = 24

type callerEntry struct {
	Name       string   `yaml:"name"`
	UID        *number  `yaml:"uid"`
	User       string   `yaml:"user"`
	TokenFile  string   `yaml:"token_file"`
	Operations []string `yaml:"operations"`
}

func (d *document) localCallers(entries []callerEntry, a *Adapter) (list callers.List) {
	for key, entry := range items("callers", entries) {
		c := &callers.Caller{Name: entry.Name, UID: (*uint32)(entry.UID), Permits: d.callerPermits(key+".operations", entry.Operations, a.Routes)}
		d.require(c.Name != "", key+".name", "is missing")
		switch byUID, byUser, byToken := entry.UID != nil, entry.User != "", entry.TokenFile != ""; {
		case byUID && byUser || byToken == (byUID || byUser):
			d.failf(key, "needs exactly one of uid, user and token_file")
		case byToken:
			c.Token = d.secret(key+".token", "token", entry.TokenFile, "")
			d.require(c.Token == "" || len(c.Token) >= minCallerToken && call.Printable(c.Token) && !strings.Contains(c.Token, " "),
				key+".token_file", "must hold at least %d ASCII characters without a space, as from \"openssl rand -hex 32\"", minCallerToken)
		case !callers.KnowsPeers:
			d.failf(key, "a socket's peer is known only on Linux and macOS; on %s, use token_file", runtime.GOOS)
		case a.Socket == "":
			d.failf(key, "a uid or user is known only with listen: unix:PATH")
		case byUser:
			c.UID = d.uid(key+".user", entry.User)
		}
		for _, other := range list {
			d.require(c.Name != other.Name, key+".name", "%q is taken", c.Name)
			d.require(c.Token == "" || c.Token != other.Token, key+".token_file", "holds the token of %q", other.Name)
			d.require(c.UID == nil || other.UID == nil || *c.UID != *other.UID, key, "is the same user as %q", other.Name)
		}
		list = append(list, c)
	}
	return list
}

func (d *document) uid(key, name string) *uint32 {
	account, err := user.Lookup(name)
	if !d.check(key, err) {
		return nil
	}
	uid, err := strconv.ParseUint(account.Uid, 10, 32)
	d.check(key, err)
	return new(uint32(uid))
}

func (d *document) callerPermits(key string, texts []string, routes []RouteShape) (permits call.Permits) {
	d.require(len(texts) > 0, key, `needs at least one; "*" allows every operation of every route`)
	for key, text := range items(key, texts) {
		if permit, err := call.ParsePermit(text); d.check(key, err) {
			d.require(slices.ContainsFunc(routes, func(r RouteShape) bool { return permit[0] == "*" || permit[0] == r.Path }), key, "%q matches no path in routes", permit[0])
			permits = append(permits, permit)
		}
	}
	return permits
}
