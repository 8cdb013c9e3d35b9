package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// reloadable lists the keys that a running gateway can take up. Any other needs a restart.
var reloadable = []string{
	"authorities", "instances", "channel", "signing.keys", "signing.withdrawn_keys", "issuers", "policy.cedar", "policy.authzen", "upstream_context", "apps", "routes",
	"ledger.keys", "admin.token_file", "admin.token_env", "admin.tls", "admin.pprof",
	"services.dispatch.tls", "services.dispatch.authority", "services.dispatch.operations", "services.dispatch.terminals",
	"services.payments.tls", "services.payments.draft_lifetime", "services.payments.proof_key", "services.payments.core", "services.payments.companies",
	"services.payments.approval.tls", "services.payments.approval.sign_in", "services.payments.approval.webhook",
	"services.assets.tls", "services.assets.directory", "services.assets.grace", "services.assets.evaluator", "services.assets.webhook",
	"services.tokens.tls", "services.tokens.client_ca", "services.tokens.lifetime", "services.tokens.keys",
	"services.tokens.identity_provider", "services.tokens.consent", "services.tokens.clients",
}

// CheckSuccessor fails if it would take a restart to go from g to next.
func (g *Gateway) CheckSuccessor(next *Gateway) error {
	fixed := changedKeys("", reflect.ValueOf(g.file), reflect.ValueOf(next.file))
	if g.Channel.Secured() != next.Channel.Secured() {
		fixed = append(fixed, "whether the listener speaks TLS or TLCP at all")
	}
	if g.file.Services.secured() != next.file.Services.secured() {
		fixed = append(fixed, "whether a service speaks TLS at all")
	}
	if slices.ContainsFunc(g.Ledger.Keys, func(key [16]byte) bool { return !slices.Contains(next.Ledger.Keys, key) }) { // a call may have just used it
		fixed = append(fixed, "the ledger's keys, other than by adding to them or ordering them")
	}
	if len(fixed) > 0 {
		return fmt.Errorf("%s: it takes a restart to change %s", g.path, strings.Join(fixed, ", "))
	}
	return nil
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
