package pipeline_test

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const metricsToken = "a token for this test"

var heldBytes = regexp.MustCompile(`(?m)^qifeng_memory_held_bytes\{app="[^ ]*"\} (\S+)$`)

// heldAt returns what all apps hold, by the metrics at that address.
func heldAt(address string) (held int) {
	request := testkit.Must(http.NewRequest(http.MethodGet, "http://"+address+"/metrics", nil))
	request.Close = true
	request.SetBasicAuth("", metricsToken)
	response := testkit.Must(http.DefaultClient.Do(request))
	defer func() { _ = response.Body.Close() }()
	for _, series := range heldBytes.FindAllStringSubmatch(string(testkit.Must(io.ReadAll(response.Body))), -1) {
		held += int(testkit.Must(strconv.ParseFloat(series[1], 64)))
	}
	return held
}

func TestStoppedReadersOfATaskAreChargedUntilTheyLeave(t *testing.T) {
	metrics := testkit.FreeAddress()
	a := startAgent(t, testbed.Options{Config: func(c *config.Gateway) { c.Admin = &config.Admin{Listen: metrics, Token: metricsToken} }})
	sender, upstream := a.send(newTask, []string{working})
	first := sender.sees(t, "1 "+working)
	readers, text := []stream{sender, a.resume(first), a.resume(first)}, chunk("t", strings.Repeat("x", 16<<10))
	for range 768 { // more than the sockets take
		upstream.Send(text)
	}
	testkit.Eventually(t, "each reader to be charged for being behind", func() bool { return heldAt(metrics) > len(readers)*512<<10 })

	for _, reader := range readers {
		_ = reader.conn.Close()
	}
	testkit.Eventually(t, "only the turn, which goes on, to hold anything", func() bool { held := heldAt(metrics); return 0 < held && held < 600<<10 })
	upstream.Send(completed).Close()
	testkit.Eventually(t, "all to be given back", func() bool { return heldAt(metrics) == 0 })
}
