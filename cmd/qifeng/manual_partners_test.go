package main

import (
	"os/exec"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// These are the walks through the pages for partners.

// atTheBank moves the reader to a set-up in front of the sample bank.
func (r *reader) atTheBank(flags ...string) {
	r.setup = initialise(r.t, samplebank.Handler("http://inside.invalid"), flags...)
}

func (r *reader) swapPorts() {
	gateway, adapter := testkit.FreeAddress(), testkit.FreeAddress()
	r.swap("qifeng init", "qifeng init --listen "+gateway+" --adapter-listen "+adapter)
	r.swap("127.0.0.1:8443", gateway)
	r.swap("127.0.0.1:8444", adapter)
	r.swap("9000", testkit.FreePort())
}

// rehearse starts the sample bank and writes a set-up, as most examples begin by doing.
func (r *reader) rehearse() {
	r.swapPorts()
	r.start("demo --bank-port")
	r.enter("init", "Wrote a development set-up")
}

func walkGuide(r *reader) {
	r.need("curl")
	r.rehearse()
	r.enter("cp", silently)
	r.enter("key generate", `partner/sign.*partner/enc`)
	r.enter("app add", "acme")
	r.start("serve")
	r.write("adapter.yaml", r.yaml("adapter.yaml"))
	r.enter("tools/list", `"tools".*reconcile`)
	r.enter("message:stream", "SUBMITTED.*COMPLETED")
	r.start("adapter")
	r.enter("curl", "USD/CNY")
	walkExplain(r)
}

// walkExplain signs a request with the two mistakes that the page shows.
func walkExplain(r *reader) {
	r.need("openssl")
	request := testbed.Sign(testkit.Must(config.LoadAdapter(r.path("adapter.yaml"))), "GET", "/http/rates", "")
	r.write("base", string(request.Base))
	request.Header["bank-signature"] = r.bash(0, "openssl pkeyutl -sign -rawin -digest sm3 -pkeyopt distid: -inkey partner/sign.key.pem -in base | openssl base64 -A")
	r.write("request.txt", request.Wire())
	r.enterFor(1, "explain", "/http/rates")
}

func walkLocalCaller(r *reader) {
	r.need("curl", "openssl")
	r.rehearse()
	r.start("serve")
	r.enter("openssl rand", silently)
	r.write("dev/adapter.yaml", r.read("dev/adapter.yaml")+r.yaml("dev/adapter.yaml"))
	r.start("adapter")
	r.enter("Bearer", "USD/CNY")
	r.enter("curl", "unknown_caller")
}

func walkSocket(r *reader) {
	r.need("curl")
	r.atTheBank()
	r.edit("adapter.yaml", r.adapter, "unix:adapter.sock")
	r.serve()
	r.serveAdapter()
	r.enter("--unix-socket", "Sample loan officer")
}

func walkResuming(r *reader) {
	r.need("curl", "diff")
	r.rehearse()
	r.start("serve")
	r.start("adapter")
	r.enter("a2a()", silently)
	r.enter("message=", silently)
	r.enter("first.sse", silently)
	r.find(r.read("first.sse"), "SUBMITTED.*WORKING.*draft offer.*COMPLETED")
	r.enter("task=", silently)
	r.enter("cursor=", silently)
	r.enter("subscribe", `^id: \w+-3\n`)
	r.enter("diff", silently)
}

func walkEvidence(r *reader) {
	const digest = `^(\w{64}) +complete`
	r.need("openssl")
	r.rehearse()
	r.start("serve")
	r.enter("call", silently)
	r.swap("5f1c…", r.enter("verify --key", digest))
	r.enter("--payload", "the payload matches")
	r.enter("evidence export", "wrote exchange.html")
	r.enter("--partner-key", "the report is what its exchange shows")

	r.atTheBank("--encrypt")
	r.serve()
	r.write("answer.json", r.call(0, "", "/http/rates"))
	r.swap("5f1c…", r.find(r.bash(0, "qifeng verify --key bank/sign.pub.pem evidence"), digest))
	r.write("bundle.yaml", "bank_keys: [{public_key: bank/sign.pub.pem}]")
	r.enter("--disclose-key", "")
	r.enter("--content-key", "the content key matches.*the payload matches")

	r.link("docs", "docs")
	r.enter("--explain", "authentic and complete")
	r.enter("check-seal.sh", "Verified OK")
}

func (r *reader) useNode() {
	if node := partnerNode(r.t); filepath.IsAbs(node) {
		r.bash(0, "PATH='"+filepath.Dir(node)+"':$PATH")
	}
}

func walkVectors(r *reader) {
	r.useNode()
	r.link("sdk/js/test/check.js", "check.js")
	r.swap("vectors check", "vectors check --only ^stream-chain/") // other tests run them all
	r.swap("--mutations 2000", "--mutations 20")
	r.enter("vectors check", `of [1-9]\d* vectors passed`)
	r.enter("--exec", `of [1-9]\d* vectors passed`)
	r.enter("--mutations", "20 of 20 mutations passed")
}

func walkPython(r *reader) {
	testkit.Need(r.t, "python3-cryptography", exec.Command("/usr/bin/python3", "-c", "import cryptography").Run())
	r.link("sdk", "sdk")
	r.bash(0, "PATH=/usr/bin:$PATH")
	r.swap("--side partner", "--side partner --only ^stream-chain/") // another test runs them all
	r.swap("request-|", "")
	r.enter("--side partner", `of [1-9]\d* vectors passed`)
	r.enter("--side bank", `of [1-9]\d* vectors passed`)
}

// besideTheDemo gives the reader the clone's libraries, and what "qifeng demo --keep" prints.
func (r *reader) besideTheDemo() {
	r.atTheBank("--encrypt")
	r.serve()
	r.link("sdk", "sdk")
	r.env = append(r.env, "DIR="+r.dir, "GATEWAY=http://"+r.gateway)
}

func walkJava(r *reader) {
	r.swap("/usr/share/java/bcprov.jar", needJava(r.t))
	r.besideTheDemo()
	r.enter("make", "qifeng-partner.jar")
	r.enter("make", "sdk/java")
	r.enter("java", "华东贸易")
}

func walkJavaScript(r *reader) {
	r.besideTheDemo()
	r.env = append(r.env, "npm_config_offline=true", "npm_config_update_notifier=false", "npm_config_cache="+r.t.TempDir())
	r.bash(0, "PATH=$PATH:'"+testkit.Must(filepath.Abs(repository))+"/.tools/node/bin'")
	r.useNode()
	tarball := r.enter("npm pack", `^(\S+\.tgz)\n.*src/index\.js`)
	declares(r.t, r.page.name, "npm install PATH/"+tarball)
	r.enter("example.js", `华东贸易.*complete\.`)
}
