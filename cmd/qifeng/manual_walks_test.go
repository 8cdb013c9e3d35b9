package main

import (
	"regexp"
	"testing"
)

// A walk prepares what its page takes for granted, and then enters the page's
// commands in their order. A page with nothing but exceptions needs none.
var walks = map[string]func(*reader){
	"README.md":                          walkReadme,
	"README.zh-CN.md":                    walkReadme,
	"docs/start/quickstart.md":           walkQuickstart,
	"docs/partners/adapter.md":           func(r *reader) { walkLocalCaller(r); walkSocket(r) },
	"docs/operators/a2a.md":              walkAgent,
	"docs/operators/a2a-bindings.md":     func(r *reader) { walkOlderClient(r); walkTranslatedBenchmark(r) },
	"docs/operators/access.md":           func(r *reader) { walkGrant(r); walkRevoking(r) },
	"docs/operators/amounts.md":          walkAmounts,
	"docs/operators/gathering.md":        walkGathering,
	"docs/operators/governance.md":       walkExampleSetUp,
	"docs/operators/guard.md":            walkGuard,
	"docs/reviewers/admission.md":        walkAdmission,
	"docs/reviewers/audit.md":            walkAudit,
	"docs/operators/catalogue.md":        walkClasses,
	"docs/partners/evidence.md":          walkEvidence,
	"docs/operators/hsm.md":              walkHSM,
	"docs/operators/http2.md":            walkHTTP2,
	"docs/operators/ledger-upkeep.md":    walkLedgerUpkeep,
	"docs/operators/ledger.md":           walkTaskHistory,
	"docs/operators/limits.md":           walkRateLimit,
	"docs/operators/channel.md":          walkMutualTLS,
	"docs/operators/mcp.md":              walkMCPRoute,
	"docs/operators/mcp-revisions.md":    walkOlderMCP,
	"docs/operators/monitoring.md":       walkMonitoring,
	"docs/operators/onboarding.md":       walkOnboarding,
	"docs/operators/operations.md":       walkDeployment,
	"docs/partners/guide.md":             walkGuide,
	"docs/partners/guide.zh-CN.md":       walkGuide,
	"docs/partners/tasks.md":             walkResuming,
	"docs/reviewers/performance.md":      walkBenchmarks,
	"docs/operators/policy.md":           func(r *reader) { walkRule(r); walkPolicy(r) },
	"docs/operators/reload.md":           walkReload,
	"docs/operators/search.md":           walkSearch,
	"docs/operators/services.md":         walkServices,
	"docs/operators/dispatch.md":         walkDispatcher,
	"docs/operators/payments.md":         walkPayments,
	"docs/operators/documents.md":        walkDocuments,
	"docs/operators/assets.md":           walkAssets,
	"docs/operators/token-service.md":    walkTokenService,
	"docs/operators/stock-clients.md":    walkStockClient,
	"docs/operators/tlcp.md":             walkTLCP,
	"docs/operators/tokens.md":           func(r *reader) { walkIssuer(r); walkTokenDigest(r) },
	"docs/operators/upstream-context.md": walkContextExample,
	"docs/reviewers/search.md":           walkRecall,
	"docs/reviewers/vectors.md":          walkVectors,
	"sdk/java/README.md":                 walkJava,
	"sdk/js/README.md":                   walkJavaScript,
	"sdk/python/README.md":               walkPython,
}

func TestManualsCommandsRun(t *testing.T) {
	t.Parallel()
	for _, p := range manual() {
		if p.commands() == nil && walks[p.name] == nil {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			r := newReader(t, p)
			if walk := walks[p.name]; walk != nil {
				walk(r)
			}
			for _, command := range r.ahead {
				t.Errorf("neither the page's walk nor an exception covers: %s", command.text)
			}
		})
	}
}

func TestManualsCommandsAreInBlocksThatRun(t *testing.T) {
	command := regexp.MustCompile(`(?m)^(\$|qifeng|curl|make|go|openssl) .*`)
	for _, p := range manual() {
		for _, b := range p.blocks {
			switch b.language {
			case "sh", "console", "yaml", "json", "http", "cedar", "go", "java", "js":
			case "":
				if found := command.FindString(b.text); found != "" {
					t.Errorf("%s: mark this block sh or console: %s", p.name, found)
				}
			default:
				t.Errorf("%s: a %s block is not run; commands go in sh or console", p.name, b.language)
			}
		}
	}
}
