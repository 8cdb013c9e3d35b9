package config

import (
	"slices"
	"time"
)

// The dispatcher serves documents under these paths, to their owners and to terminals. No operation can have such a name.
const (
	DocumentsPath = "/-/documents/"
	TerminalsPath = "/-/terminals/"
)

// A Delivery is the way in which a document reaches its reader.
type Delivery string

// The ways.
const (
	Inline      Delivery = "inline"
	ByReference Delivery = "reference"
	ToTerminal  Delivery = "terminal"
)

// Documents say what becomes of an operation's. The zero value is for one that may give none.
type Documents struct {
	Deliver Delivery
	// Route is the path of the gateway's route under which a reference is fetched.
	Route string
	// A reference is good for this Purpose, and for so long after its task has completed.
	Purpose  string
	Lifetime time.Duration
}

// A Terminal is an app that may read the documents of another app's callers, which that app may not.
type Terminal struct{ App, ReadsFor, Tenant string }

type documentsEntry struct {
	Deliver  string   `yaml:"deliver"`
	Purpose  string   `yaml:"purpose"`
	Lifetime Duration `yaml:"lifetime"`
}

type terminalEntry struct {
	App      string `yaml:"app"`
	ReadsFor string `yaml:"reads_for"`
	Tenant   string `yaml:"tenant"`
}

func (d *document) documents(key string, entry documentsEntry, longest time.Duration) Documents {
	if !isGiven(entry) {
		return Documents{}
	}
	s := Documents{
		Deliver: word(d, key+".deliver", entry.Deliver, Inline, ByReference, ToTerminal),
		Purpose: entry.Purpose, Lifetime: d.atMost(key+".lifetime", entry.Lifetime, min(day, longest), longest),
	}
	d.require(s.Deliver == Inline || operationName.MatchString(s.Purpose), key+".purpose", "must be 1 to 64 letters, digits, underscores or hyphens, such as loan-review")
	return s
}

func (d *document) terminals(key string, entries []terminalEntry, apps []appEntry) (terminals []Terminal) {
	for key, entry := range items(key, entries) {
		own, partner := slices.IndexFunc(apps, func(a appEntry) bool { return a.ID == entry.App }), slices.IndexFunc(apps, func(a appEntry) bool { return a.ID == entry.ReadsFor })
		if d.require(own >= 0, key+".app", "%q is not among the apps", entry.App) && d.require(partner >= 0, key+".reads_for", "%q is not among the apps", entry.ReadsFor) {
			d.require(own != partner, key+".app", "must be an app of its own, whose keys the partner does not have")
			d.require(len(apps[own].EncryptionKeys) > 0, key+".app", "needs an encryption key")
			tenants := apps[partner].Tenants
			if entry.Tenant == "" && len(tenants) == 1 {
				entry.Tenant = tenants[0]
			}
			d.require(slices.Contains(tenants, entry.Tenant) || entry.Tenant == "" && tenants == nil, key+".tenant", "must be one of that app's tenants, %q", tenants)
		}
		terminals = append(terminals, Terminal(entry))
	}
	return terminals
}
