package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A Directory is the bank's word on its applications. Every session's scope comes from it.
type Directory struct {
	// People are by the IDs of their keys.
	People map[envelope.KeyID]string
	// Owners are by package: "platform", "domains/ID" or "apps/ID".
	Owners       map[string][]string
	Workflows    []string
	Applications map[string]*Application
	// Default is the application of a plain skill that names none. It may be empty.
	Default string
	// Seats are by app and subject, which may be "*".
	Seats map[[2]string][]Seat
}

// Knows reports whether a person has a key or owns a package.
func (d *Directory) Knows(name string) bool {
	return slices.Contains(slices.Collect(maps.Values(d.People)), name) || slices.Contains(slices.Concat(slices.Collect(maps.Values(d.Owners))...), name)
}

// An Application is one of the bank's systems, for which agents work.
type Application struct {
	ID, Tenant         string
	Domains, DependsOn []string
	Grants             []AssetGrant
}

// A Seat lets a caller work for an application.
type Seat struct {
	Application string   `json:"application"`
	Environment string   `json:"environment"`
	Service     string   `json:"service,omitempty"`
	Channel     string   `json:"channel"`
	DataClasses []string `json:"-"`
}

// An AssetGrant lets an application load some internal assets of another's.
type AssetGrant struct {
	Package  string
	Assets   []string
	NotAfter time.Time
}

// DataClasses are those that an asset can have. A seat has the first two unless it says otherwise.
var DataClasses = []string{"public", "internal", "confidential", "restricted"}

// PackageName is the form of an application's or a domain's ID.
var PackageName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,63}$`)

const longestGrant = 90 * day

type directoryFile struct {
	People []struct {
		Name string `yaml:"name"`
		Key  string `yaml:"key"`
	} `yaml:"people"`
	PlatformOwners []string `yaml:"platform_owners"`
	Domains        []struct {
		ID     string   `yaml:"id"`
		Owners []string `yaml:"owners"`
	} `yaml:"domains"`
	Workflows    []string           `yaml:"workflows"`
	Default      string             `yaml:"default_application"`
	Applications []applicationEntry `yaml:"applications"`
}

type applicationEntry struct {
	ID        string   `yaml:"id"`
	Tenant    string   `yaml:"tenant"`
	Owners    []string `yaml:"owners"`
	Domains   []string `yaml:"domains"`
	DependsOn []string `yaml:"depends_on"`
	Callers   []struct {
		App         string   `yaml:"app"`
		Subject     string   `yaml:"subject"`
		Environment string   `yaml:"environment"`
		Service     string   `yaml:"service"`
		Channel     string   `yaml:"channel"`
		DataClasses []string `yaml:"data_classes"`
	} `yaml:"callers"`
	Grants []struct {
		From       string   `yaml:"from"`
		Assets     []string `yaml:"assets"`
		ApprovedBy string   `yaml:"approved_by"`
		NotAfter   instant  `yaml:"not_after"`
	} `yaml:"grants"`
}

func loadDirectory(path string, apps []appEntry) (*Directory, error) {
	var file directoryFile
	d, err := load(path, &file)
	if err != nil {
		return nil, err
	}
	dir := &Directory{
		People: map[envelope.KeyID]string{}, Owners: map[string][]string{"platform": file.PlatformOwners}, Workflows: file.Workflows,
		Applications: map[string]*Application{}, Default: file.Default, Seats: map[[2]string][]Seat{},
	}
	for key, person := range items("people", file.People) {
		if public := d.publicKey(key+".key", person.Key); public != nil && d.require(person.Name != "" && dir.People[public.ID()] == "", key, "needs a name, and a key that is nobody else's") {
			dir.People[public.ID()] = person.Name
		}
	}
	own := func(key, layer, id string, owners []string) {
		d.require(PackageName.MatchString(id) && dir.Owners[layer+id] == nil, key+".id", "must be 1 to 64 small letters, digits, dots, underscores or hyphens, and be listed once")
		d.require(len(owners) > 0, key+".owners", "needs at least one name")
		dir.Owners[layer+id] = owners
	}
	for key, domain := range items("domains", file.Domains) {
		own(key, "domains/", domain.ID, domain.Owners)
	}
	for key, a := range items("applications", file.Applications) {
		own(key, "apps/", a.ID, a.Owners)
		dir.Applications[a.ID] = &Application{ID: a.ID, Tenant: a.Tenant, Domains: a.Domains, DependsOn: a.DependsOn}
	}
	for key, a := range items("applications", file.Applications) {
		d.neighbours(key, a, dir)
		d.seats(key, a, dir, apps)
	}
	d.require(dir.Default == "" || dir.Applications[dir.Default] != nil, "default_application", "%q is not among the applications", dir.Default)
	return dir, d.err()
}

func (d *document) neighbours(key string, entry applicationEntry, dir *Directory) {
	isNeighbour := func(key, id string) bool {
		other := dir.Applications[id]
		return d.require(other != nil && other.Tenant == entry.Tenant && id != entry.ID, key, "%q must be another application of the same tenant", id)
	}
	for _, domain := range entry.Domains {
		d.require(dir.Owners["domains/"+domain] != nil, key+".domains", "%q is not among the domains", domain)
	}
	for _, id := range entry.DependsOn {
		isNeighbour(key+".depends_on", id)
	}
	for key, given := range items(key+".grants", entry.Grants) {
		grant := AssetGrant{"apps/" + given.From, given.Assets, given.NotAfter.at}
		if isNeighbour(key+".from", given.From) {
			d.require(slices.Contains(dir.Owners[grant.Package], given.ApprovedBy), key+".approved_by", "must be an owner of %s", given.From)
		}
		d.require(len(grant.Assets) > 0 && !slices.ContainsFunc(grant.Assets, func(id string) bool { return !strings.HasPrefix(id, grant.Package+"/") }),
			key+".assets", "must list whole IDs, each of which starts with %s/", grant.Package)
		d.require(!grant.NotAfter.IsZero() && time.Until(grant.NotAfter) <= longestGrant, key+".not_after", "must be a time at most 90 days ahead")
		dir.Applications[entry.ID].Grants = append(dir.Applications[entry.ID].Grants, grant)
	}
}

func (d *document) seats(key string, entry applicationEntry, dir *Directory, apps []appEntry) {
	for key, given := range items(key+".callers", entry.Callers) {
		if i := slices.IndexFunc(apps, func(a appEntry) bool { return a.ID == given.App }); d.require(i >= 0, key+".app", "%q is not among the gateway's apps", given.App) {
			// Without a tenant, an application is the bank's own, and any company's caller may have a seat.
			d.require(entry.Tenant == "" || slices.Contains(apps[i].Tenants, entry.Tenant), key+".app", "does not have the tenant %s", entry.Tenant)
		}
		d.require(given.Subject != "", key+".subject", `must be a user's sub, service:NAME, or "*" for all of the app's callers`)
		seat := Seat{
			Application: entry.ID, Environment: strings.ToLower(cmp.Or(given.Environment, "production")), Service: given.Service,
			Channel: word(d, key+".channel", cmp.Or(given.Channel, "production"), "production", "canary", "shadow"), DataClasses: DataClasses[:2],
		}
		if given.DataClasses != nil {
			seat.DataClasses = nil
		}
		for _, class := range given.DataClasses {
			seat.DataClasses = append(seat.DataClasses, word(d, key+".data_classes", class, DataClasses...))
		}
		who := [2]string{given.App, given.Subject}
		dir.Seats[who] = append(dir.Seats[who], seat)
	}
}
