LINT_VERSION := 2.12.2
LINT := .tools/lint-$(LINT_VERSION)/bin/golangci-lint

FUZZTIME ?= 5m
FUZZ ?= .
SOAKTIME ?= 30m
KILLS ?= 10000
SITES ?= 6

# Under -race these would allocate more, and leave out the raw system calls.
WITHOUT_RACE := ./envelope ./internal/transport/relay ./internal/transport/sock
# -race makes computing twenty times slower. So these packages, which start no goroutines, run only without it,
COMPUTING := ./envelope/sse ./envelope/internal/... ./vectors/... ./fuzz/model ./fuzz/parsers ./internal/config/... ./internal/files/... \
	./internal/protocol/... ./internal/content/schema ./internal/partner/explain ./internal/partner/onboarding ./internal/partner/rendition
# and so do these sweeps in other packages.
SWEEPS := ^Test(BankAnswers|No(Interruption|Views|Stream|Change).*Show|APayloadBeyondALimit|AnySplit|ACleanEventCosts|ThePool(IsNear|Follows)|GatewaysThatShareADevice|UnderLastingOverload|ALongStreamIsNotHeld|EachStoreCall|CallThatNamesTooMuch)
SWEPT := ./fuzz ./proxy/internal/pipeline ./internal/content/guard ./hsmpool ./internal/auth/admission ./internal/partner/evidence
# The commands' tests run without it too, and those that change a process under load run again with it.
UNDER_LOAD := Reload|Rotat|UnderLoad|OfficialClientsThrough
# These take longest, so they start first.
LONGEST := ./proxy/internal/pipeline ./fuzz ./hsmpool ./proxy/adapter ./ledger/redisstore

# Some tests run make themselves.
GOTEST := MAKEFLAGS= MAKELEVEL= go test -vet=off -timeout 20m

.PHONY: test test-plain test-race race fuzz soak kills dispatch-kills payment-kills lint packages node compile build dist

# Installs what is missing while it compiles, then runs every check. The linter does vet's.
# Many tests wait more than they compute, so the two halves run side by side.
test: export GOFLAGS += -gcflags=all=-dwarf=false
test:
	GOGC=400 $(MAKE) -j4 --no-print-directory lint
	$(MAKE) -j2 --keep-going --no-print-directory test-plain test-race

test-plain:
	$(GOTEST) ./cmd/qifeng $(COMPUTING) $(WITHOUT_RACE)
	$(GOTEST) -run '$(SWEEPS)' $(SWEPT)

test-race:
	$(GOTEST) -race -skip '$(SWEEPS)' $(LONGEST) $(filter-out $(shell go list ./cmd/qifeng $(COMPUTING)),$(shell go list ./...))
	$(GOTEST) -race -run '$(UNDER_LOAD)' ./cmd/qifeng

# Everything else under -race too, which takes half an hour.
race: node packages
	go test -race -p 3 -timeout 0 -skip '$(SWEEPS)' ./...

compile:
	go build -race ./...
	go build ./...

# Go fuzzes one target at a time.
fuzz:
	@targets=$$(grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' envelope fuzz internal | sed 's|/[^/]*:func |:|' | grep ':.*$(FUZZ)') \
		|| { echo "no fuzz target matches $(FUZZ)"; exit 1; }; \
	for target in $$targets; do \
		echo "$$target"; \
		go test "./$${target%:*}" -run '^$$' -fuzz "^$${target#*:}\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done

soak: packages
	go test ./fuzz -v -count 1 -timeout 0 -run Soak -soak $(SOAKTIME)

kills: packages
	go test ./fuzz -v -count 1 -timeout 0 -run ManyKills -total $(KILLS) -parallel $(SITES)

dispatch-kills: packages
	go test ./fuzz -v -count 1 -timeout 0 -run DispatchOutlivesKills -dispatch-kills 1000

payment-kills: packages
	go test ./fuzz -v -count 1 -timeout 0 -run PaymentsOutliveKills -payment-kills 1000

lint: $(LINT) node packages compile
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt: $$unformatted"; exit 1; }
	go mod tidy -diff
	GOFLAGS="$$GOFLAGS -race" $(LINT) run # which shares the tests' compilation
	$(LINT) run $(WITHOUT_RACE)
	CGO_ENABLED=0 go vet ./hsmpool/pkcs11 ./hsmpool/sdf
	go build -tags partner -o /dev/null ./cmd/qifeng
	cd envelope/internal/lanes/gen && "$(CURDIR)/$(LINT)" run && go run . -pkg lanes | diff -I '^// Code generated' - ../kernels_amd64.s
	! command -v shellcheck >/dev/null || shellcheck .ci/* docs/*.sh deploy/*.sh
	[ ! -x /usr/bin/mypy ] || (cd sdk/python && /usr/bin/flake8 && /usr/bin/mypy)
	[ ! -d interop/node_modules ] || (cd interop && PATH="$(CURDIR)/.tools/node/bin:$$PATH" npx --no -- eslint --max-warnings 0)
	[ ! -d sdk/js/node_modules ] || (cd sdk/js && PATH="$(CURDIR)/.tools/node/bin:$$PATH" npm run --silent lint)
	[ ! -d sdk/js/node_modules ] || for page in proxy/internal/status/page services/payments/page; do \
		(cd $$page && PATH="$(CURDIR)/.tools/node/bin:$$PATH" && "$(CURDIR)/sdk/js/node_modules/.bin/tsc" && "$(CURDIR)/interop/node_modules/.bin/eslint" --max-warnings 0) || exit; \
	done

packages:
	@.ci/install-packages

node:
	@.ci/install-node

COMMIT = $(if $(wildcard .git),$(shell git describe --always --dirty --abbrev=40 --exclude='*'))
STAMP = $(if $(COMMIT),-X github.com/qifeng-gateway/qifeng/internal/ops/version.commit=$(COMMIT))

build:
	go build -buildvcs=auto -ldflags='$(STAMP)' -o qifeng ./cmd/qifeng

# A binary that loads a vendor's library needs cgo, and is built for this machine.
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64
RELEASE = deploy/release.sh dist '-s $(STAMP)'

dist: LICENSE
	rm -rf dist
	CGO_ENABLED=1 GOOS=linux $(RELEASE) gateway deploy/qifeng.service
	CGO_ENABLED=1 GOOS=linux $(RELEASE) partner-hsm
	for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} $(RELEASE) partner || exit; \
	done
	cp deploy/qifeng.service dist/
	cd dist && sha256sum qifeng* > SHA256SUMS

# conda-forge's build saves two minutes of compiling.
$(LINT):
ifneq ($(shell command -v micromamba),)
	micromamba create --yes --quiet --no-deps --prefix "$(CURDIR)/.tools/lint-$(LINT_VERSION)" --channel conda-forge golangci-lint=$(LINT_VERSION)
else
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
endif
