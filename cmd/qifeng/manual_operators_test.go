package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// These are the walks through the pages for operators and performance engineers.

// walkDeployment installs below a root of its own, with the test's user as the service's.
func walkDeployment(r *reader) {
	r.need("sha256sum")
	root := r.t.TempDir()
	for _, folder := range []string{"/usr/local/bin", "/etc/systemd/system", "/var/lib"} {
		succeed(r.t, os.MkdirAll(root+folder, 0o700))
	}
	for _, folder := range []string{"/usr/", "/etc/", "/var/"} {
		r.swap(" "+folder, " "+root+folder)
	}
	r.swap("-o qifeng -g qifeng", fmt.Sprint("-o ", os.Getuid(), " -g ", os.Getgid()))
	r.swap("chgrp -R qifeng", fmt.Sprint("chgrp -R ", os.Getgid()))
	r.swap("runuser -u qifeng -- ", "")
	bank := httptest.NewServer(samplebank.Handler("http://inside.invalid"))
	r.t.Cleanup(bank.Close)
	r.swap("https://core.bank.example", bank.URL)

	unit := source("deploy/qifeng.service")
	r.write("qifeng.service", unit)
	r.write("qifeng-gateway-linux-amd64", "stands in for what make dist builds")
	r.bash(0, "sha256sum qifeng* > SHA256SUMS")
	r.enter("sha256sum", "qifeng-gateway-linux-amd64: OK")
	r.enter("install qifeng-gateway", silently)
	r.enter("install -m", silently)
	r.enter("install -d", silently)
	r.enter("qifeng init", "Wrote a production set-up")

	etc := &setup{t: r.t, dir: root + "/etc/qifeng"}
	etc.supplyFiles()
	etc.supplyDevice("gateway.yaml", "bank/sign")
	etc.edit("gateway.yaml", "state_dir: state", "state_dir: "+root+"/var/lib/qifeng/state")
	etc.edit("gateway.yaml", "dir: audit", "dir: "+root+"/var/lib/qifeng/audit")
	etc.write("tools.yaml", creditReportOnly)
	r.enter("tools pin", "credit_report")
	r.enter("card pin", "/a2a/")
	r.enter("chgrp", silently)
	r.enter("qifeng check", "ok +route /mcp")
	for _, path := range regexp.MustCompile(`/\S+`).FindAllString(r.find(unit, `ExecStart=([^\n]*)`), -1) {
		_, err := os.Stat(root + path)
		succeed(r.t, err)
	}
}

func walkReload(r *reader) {
	r.atTheBank()
	gateway := r.serve()
	r.swap("PID", strconv.Itoa(gateway.Process.Pid))
	r.enter("check", "ok +route /mcp")
	r.enter("kill", silently)
	gateway.stderr.Await(r.t, reloaded)
}

func walkMonitoring(r *reader) {
	r.need("curl")
	r.setup = initialise(r.t, http.NotFoundHandler())
	r.edit("gateway.yaml", "admin:", "admin:\n  pprof: true")
	r.swap("http://127.0.0.1:41873", r.operate().url)
	r.swap("seconds=10", "seconds=1")
	r.enter("/readyz", "signer")
	r.enter("/metrics", "qifeng_ready")
	r.enter("/debug/pprof", "")
	r.find(r.bash(0, "gzip -dc < cpu.pprof"), "nanoseconds")
}

func walkHSM(r *reader) {
	r.setup = initialise(r.t, http.NotFoundHandler())
	device := r.simulate(r.t.TempDir(), "bank/sign.key.pem")
	r.sealWith(device)
	r.edit("gateway.yaml", "sessions: 4", "sessions: 32")
	succeed(r.t, os.Symlink(filepath.Join(device.dir, "pin"), r.path("pin")))
	r.swap("/opt/vendor/libpkcs11.so", filepath.Join(device.dir, simulator.LibraryName))
	r.swap("/opt/vendor/libsdf.so", filepath.Join(device.dir, simulator.LibraryName))
	r.swap("bench hsm", "bench hsm --duration 50ms")

	r.enter("probe --module", "devices:.*pkcs11:")
	r.enter("probe --sdf", "devices:.*sdf:")
	r.enter("bench hsm -c", `\[9/9\] SIMULATED`)
	r.find(r.read("hsm.html"), "<polyline")
	r.swap("--target-p99 50ms", "--target-p99 50ms || [ $? = 1 ]") // so short a run on a busy machine may miss it
	r.enter("--target-rate", `SIMULATED: For 50,000 events and 2,000 calls a second \(54,000 seals/s\)`)
	r.enter("> old.json", "")
	r.enter("--compare", `earlier p99 ms`)
	r.start("hsm simulate").stdout.Await(r.t, "devices:")
	r.enter("hsm fault", silently)
}

func walkLedgerUpkeep(r *reader) {
	r.setup = filled(r.t)
	const all = "3 tasks, 604 events, (9|10) records" // an import adds its note for the audit log
	r.enter("export", all)
	succeed(r.t, os.RemoveAll(r.path("state")))
	r.enter("import", all)

	redis := "redis: {addresses: ['" + testkit.StartRedis(r.t, testkit.Durable).Address + "']}"
	r.write("redis.yaml", strings.Replace(r.read("gateway.yaml"), "state_dir: state", redis, 1))
	r.enter("export", all)
	r.enter("import -c redis.yaml", all)
	r.enter("check -c redis.yaml", all)

	r.write("bank/next.key", strings.Repeat("5d", 16))
	r.edit("gateway.yaml", "- bank/ledger.key", "- bank/next.key\n    - bank/ledger.key")
	r.swap("5d1c09e7", "…")
	r.swap("b82f6a40", "…")
	r.enter("check", all)

	r.enter("--dry-run", "would remove: 2 task logs, 603 events")
	r.enter("purge", "removed: 2 task logs, 603 events")
	r.find(r.ledger(0, "", "check"), "1 tasks?, 1 event")
}

// walkBenchmarks runs each for a moment. It says nothing about speed.
func walkBenchmarks(r *reader) {
	if runtime.GOOS != "linux" {
		testkit.Need(r.t, "Linux", errors.ErrUnsupported)
	}
	testkit.NeedCgo(r.t)
	r.swap("--runs 3 --duration 2s", "--duration 20ms --streams 2")
	r.enter("flat,paced", `flat +qifeng .*flat +adapter-no-evidence .*paced +baseline`)
	r.find(r.read("relay.svg"), "<rect")
	r.enter("paced-a2a,idle", `paced-a2a +qifeng .*short +qifeng`)
}

func walkTranslatedBenchmark(r *reader) {
	if runtime.GOOS != "linux" {
		testkit.Need(r.t, "Linux", errors.ErrUnsupported)
	}
	r.swap("--runs 5", "--duration 20ms --streams 2")
	r.enter("paced-a2a,whole-a2a", `paced-a2a +qifeng-translated .*whole-a2a +adapter-translated`)
}
