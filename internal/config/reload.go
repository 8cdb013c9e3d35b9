package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
)

// reloadable lists the keys that a running gateway can take up. Any other needs a restart.
var reloadable = []string{
	"authorities", "instances", "channel", "signing.keys", "issuers", "policy.cedar", "policy.authzen", "upstream_context", "apps", "routes",
	"admin.token_file", "admin.token_env", "admin.tls", "admin.pprof",
}

// Reload reads the file again, and fails unless the result can take over from g.
func (g *Gateway) Reload() (*Gateway, error) {
	next, err := LoadGateway(g.path)
	if err != nil {
		return nil, err
	}
	fixed := changedKeys("", reflect.ValueOf(g.file), reflect.ValueOf(next.file))
	if (g.Channel.Certificate == nil) != (next.Channel.Certificate == nil) {
		fixed = append(fixed, "whether the listener speaks TLS")
	}
	if !slices.Equal(g.Ledger.Vault.KeyIDs, next.Ledger.Vault.KeyIDs) {
		fixed = append(fixed, "the ledger's keys")
	}
	if len(fixed) > 0 {
		return nil, fmt.Errorf("%s: it takes a restart to change %s", g.path, strings.Join(fixed, ", "))
	}
	if err := next.Channel.TakeOver(g.Channel); err != nil {
		return nil, fmt.Errorf("%s: channel.clients.crls: %w", g.path, err)
	}
	for _, settings := range next.Catalogues { // a gateway starts without them, but should not be made to refuse
		if settings.PinFile == "" {
			continue
		}
		if _, err := catalogue.ReadPins(settings.PinFile); err != nil {
			return nil, err
		}
	}
	for name, issuer := range next.Issuers {
		if earlier := g.Issuers[name]; earlier != nil {
			issuer.Succeed(earlier)
		}
	}
	return next, nil
}

// changedKeys leaves out what is reloadable.
func changedKeys(key string, before, after reflect.Value) (changed []string) {
	if slices.Contains(reloadable, key) || reflect.DeepEqual(before.Interface(), after.Interface()) {
		return nil
	}
	if before.Kind() != reflect.Struct || before.Type().Field(0).Tag == "" {
		return []string{key}
	}
	for field := range before.Type().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		changed = append(changed, changedKeys(strings.Trim(key+"."+name, "."), before.FieldByIndex(field.Index), after.FieldByIndex(field.Index))...)
	}
	return changed
}
