package config

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
)

// Policy is who decides, and how often open streams are decided again.
type Policy struct {
	// Cedar is a policy file, unless there is an AuthZEN server.
	Cedar   string
	AuthZEN *settings.AuthZEN
	Recheck time.Duration
}

const defaultRecheck = 5 * time.Second

type policyEntry struct {
	Cedar   string        `yaml:"cedar"`
	AuthZEN *authzenEntry `yaml:"authzen"`
	Recheck Duration      `yaml:"recheck_interval"`
}

// settings.AuthZEN explains these.
type authzenEntry struct {
	URL             string    `yaml:"url"`
	EvaluationPath  string    `yaml:"evaluation_path"`
	EvaluationsPath string    `yaml:"evaluations_path"`
	Discover        bool      `yaml:"discover"`
	TokenFile       string    `yaml:"token_file"`
	TokenEnv        string    `yaml:"token_env"`
	TLS             *tlsEntry `yaml:"tls"`
	Timeout         Duration  `yaml:"timeout"`
	BatchSize       *Count    `yaml:"batch_size"`
	Parallel        *Count    `yaml:"parallel"`
	BreakerFailures *Count    `yaml:"breaker_failures"`
	BreakerPause    Duration  `yaml:"breaker_pause"`
	EscapeIDs       bool      `yaml:"escape_ids"`
	IgnoreRequestID bool      `yaml:"ignore_request_id"`
}

// LoadPolicy fills in only the Policy, so it needs none of the gateway's keys.
func LoadPolicy(path string) (*Gateway, error) {
	var file gatewayFile
	d, err := load(path, &file)
	if err != nil {
		return nil, err
	}
	g := &Gateway{Policy: d.policy(file.Policy, file.Dev), path: path, places: d.places}
	return g, d.err()
}

func (d *document) policy(entry policyEntry, dev bool) Policy {
	policy := Policy{Recheck: cmp.Or(entry.Recheck.Duration, defaultRecheck)}
	if (entry.Cedar == "") == (entry.AuthZEN == nil) {
		d.failf("policy", "needs either cedar, with a policy file, or authzen")
	} else if entry.AuthZEN != nil {
		policy.AuthZEN = d.authzen("policy.authzen", entry.AuthZEN, dev)
	} else {
		policy.Cedar = d.resolve(entry.Cedar)
	}
	return policy
}

func (d *document) authzen(key string, entry *authzenEntry, dev bool) *settings.AuthZEN {
	server, err := ParseServer(strings.TrimRight(entry.URL, "/"))
	if !d.check(key+".url", err) {
		return nil
	}
	d.require(dev || server.Scheme == "https", key+".url", "must be https outside development")
	d.require(!entry.Discover || entry.EvaluationPath+entry.EvaluationsPath == "", key+".discover", "finds the endpoints, so leave their paths out")
	path := func(name, given, standard string) string {
		_, err := url.ParseRequestURI(given)
		d.require(given == "" || err == nil && given[0] == '/', key+name, "must be a path below the URL, such as %s", standard)
		return cmp.Or(given, standard)
	}
	count := func(name string, given *Count, usual, most int) int {
		n := given.or(usual)
		d.require(1 <= n && n <= most, key+name, "must be from 1 to %d", most)
		return n
	}
	defaults := settings.DefaultAuthZEN
	options := settings.AuthZEN{
		URL:             server,
		EvaluationPath:  path(".evaluation_path", entry.EvaluationPath, defaults.EvaluationPath),
		EvaluationsPath: path(".evaluations_path", entry.EvaluationsPath, defaults.EvaluationsPath),
		Discover:        entry.Discover,
		Timeout:         cmp.Or(entry.Timeout.Duration, defaults.Timeout),
		BatchSize:       count(".batch_size", entry.BatchSize, defaults.BatchSize, 1000),
		Parallel:        count(".parallel", entry.Parallel, defaults.Parallel, 64),
		BreakerFailures: count(".breaker_failures", entry.BreakerFailures, defaults.BreakerFailures, 1000),
		BreakerPause:    cmp.Or(entry.BreakerPause.Duration, defaults.BreakerPause),
		EscapeIDs:       entry.EscapeIDs,
		IgnoreRequestID: entry.IgnoreRequestID,
	}
	options.Token = d.optionalSecret(key+".token", "token", entry.TokenFile, entry.TokenEnv)
	if entry.TLS != nil && d.require(server.Scheme == "https", key+".tls", "is not used with an http:// URL") {
		options.TLS = d.clientTLS(key+".tls", entry.TLS)
	}
	return &options
}
