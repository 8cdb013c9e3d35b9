package main

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const module = "github.com/qifeng-gateway/qifeng/"

// list returns each package's imports, or all its dependencies, with the module's path left out.
func list(field string, flags ...string) map[string][]string {
	out := testkit.Must(exec.Command("go", slices.Concat([]string{"list", "-f", `{{.ImportPath}} {{join .` + field + ` " "}}`}, flags, []string{module + "..."})...).Output())
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		names := strings.Fields(line)
		packages[names[0]] = names[1:]
	}
	return packages
}

// handshakes stand beside crypto/tls: any package may use them, and of ours they use only envelope.
var handshakes = []string{"./internal/transport/tlcp", "./internal/transport/secure"}

// These are the rules in docs/architecture.md.
func TestImportRules(t *testing.T) {
	imports, dependencies := list("Imports"), list("Deps")
	for _, rule := range []struct {
		packages, mayNot string
		over             map[string][]string
	}{
		{`^\./envelope`, `^\./[^e]|^(os|net|net/http)$|^github\.com/([^es]|s[^e])`, imports},
		{`^\./envelope(/sse)?$`, `^golang\.org`, imports},
		{`^\./envelope/internal`, `^golang\.org/x/([^s]|sync|sys/[^c])`, imports},
		{`^\./hsmpool`, `^\./(ledger|internal|proxy|bench|cmd)`, imports},
		{`^\./ledger`, `^\./(hsmpool|internal|proxy|bench|cmd)`, imports},
		{`^\./internal`, `^\./(bench|cmd)`, imports},
		{`^\./internal/([^ot]|transport)`, `^\./proxy`, imports},
		{`^\./internal/transport/(tlcp|secure)$`, `^\./[^e]`, imports},
		// The config is data: it links no stage, and the stages know only its settings.
		{`^\./internal/config`, `^\./internal/(state|transport|auth|content|codec|live)|cedar`, dependencies},
		{`^\./internal/(state|transport|auth|content|codec)`, `^\./internal/(config$|partner)`, dependencies},
		{`^\./proxy/internal`, `^\./internal/(live/backends|partner|dev)`, imports},
		{`^\./proxy/internal/pipeline`, `http1|http2|front|fasthttp`, imports},
		{`^\./proxy`, `^\./(bench|cmd|ledger/|hsmpool/)`, imports},
		{`^\./proxy/adapter`, `^\./(hsmpool|ledger/)|pebble|rueidis|pkcs11|cedar|fasthttp|prometheus|opentelemetry|^\./(proxy/internal|internal/(state|auth|content|codec|config|live|transport))`, dependencies},
		{`^\./(envelope|hsmpool|ledger|internal|proxy)`, `^\./vectors`, dependencies},
		{`^\./vectors`, `^\./(bench|cmd|fuzz)|testbed|testkit`, imports},
		// The generator's randomness is fixed, and it is a second opinion on the product.
		{`^\./`, `^\./vectors/internal/generate`, dependencies},
		{`^\./vectors/internal`, `^\./[^v]|^\./vectors$`, dependencies},
		// A service is an ordinary upstream, and a worker links none of it.
		{`^\./(envelope|hsmpool|ledger|proxy)|^\./internal/[^o]`, `^\./services`, dependencies},
		{`^\./services`, `^\./(cmd|bench|proxy$|proxy/[^b]|internal/(dev|ops/[^c]))`, imports},
		{`^\./services/(dispatch/worker|payments/core)`, `^\./(services/internal/[^v]|internal/(config|state|auth|live))|riverqueue|pgx|sqlite`, dependencies},
		{`^\./cmd`, `^\./services|riverqueue|pgx|sqlite|goose|zitadel|webauthn|go-oidc`, list("Deps", "-tags=partner")},
		{`^\./cmd`, `testbed|testkit`, dependencies},
	} {
		checked := 0
		for name, uses := range rule.over {
			if !regexp.MustCompile(rule.packages).MatchString(name) {
				continue
			}
			checked++
			for _, used := range uses {
				if regexp.MustCompile(rule.mayNot).MatchString(used) && !slices.Contains(handshakes, used) {
					t.Errorf("%s may not use %s", name, used)
				}
			}
		}
		if checked == 0 {
			t.Errorf("no package matches %s", rule.packages)
		}
	}
}

// layers are the folders of internal/, the lowest first. Each may import those of earlier lines, and none of its own line.
var layers = [][]string{
	{"files", "retry", "arena"},
	{"protocol"},
	{"partner"},
	{"config"},
	{"state", "transport"},
	{"auth", "content"},
	{"codec"},
	{"live"},
	{"dev"},
	{"ops"},
	{"test"},
}

func TestEachFolderImportsOnlyLowerOnes(t *testing.T) {
	place := func(name string) (folder string, layer int) {
		folder, _, _ = strings.Cut(strings.TrimPrefix(name, "./internal/"), "/")
		return folder, slices.IndexFunc(layers, func(line []string) bool { return slices.Contains(line, folder) })
	}
	for name, uses := range list("Imports") {
		folder, layer := place(name)
		if !strings.HasPrefix(name, "./internal/") {
			continue
		} else if layer < 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, used := range uses {
			if other, below := place(used); strings.HasPrefix(used, "./internal/") && other != folder && below >= layer && !slices.Contains(handshakes, used) {
				t.Errorf("%s may not use %s", name, used)
			}
		}
	}
}
