package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/manytools"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// BenchmarkGathering starts a gateway with search on 300 simulated servers of 1,000 pinned tools each. Run it with -benchtime 1x.
func BenchmarkGathering(b *testing.B) {
	const count, each = 300, 1000
	servers := manytools.New(count, each)
	s := initialise(b, servers)
	s.gather("servers: "+servers.Config(s.upstream), "search: {}", "catalogue: {tools: tools.yaml, pins: pins, closed: true, poll: 15s}")
	timed := func(unit string, do func()) {
		began := time.Now()
		do()
		b.ReportMetric(time.Since(began).Seconds(), unit)
	}
	await := func(condition func() bool) {
		for deadline := time.Now().Add(3 * time.Minute); !condition(); time.Sleep(100 * time.Millisecond) {
			if time.Now().After(deadline) {
				b.Fatal("gave up waiting")
			}
		}
	}
	timed("pin-s", func() {
		pin := launch(b, "tools", "pin", "-c", s.path("gateway.yaml"))
		if err := pin.Wait(); err != nil {
			b.Fatal(err, &pin.stderr)
		}
		b.ReportMetric(float64(pin.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10), "pin-MiB")
	})
	for b.Loop() {
		var gateway *operator
		timed("ready-s", func() {
			gateway = s.operate()
			await(func() bool { status, _ := gateway.ask("GET", "/readyz", ""); return status == 200 })
		})
		whole := regexp.MustCompile(fmt.Sprintf(`(?m)^qifeng_server_tools.* %d$`, each))
		b.ReportMetric(float64(len(whole.FindAllString(gateway.get("/metrics", 200), -1))), "servers-when-ready")
		b.ReportMetric(gateway.processorTime().Seconds(), "start-cpu-s")

		polls := func() (n int) {
			for server := range count {
				n += servers.Lists(server)
			}
			return n
		}
		before, used := polls(), gateway.processorTime()
		await(func() bool { return polls() >= before+count })
		b.ReportMetric((gateway.processorTime() - used).Seconds(), "round-of-polls-cpu-s")
		timed("reload-s", func() { gateway.reload(reloaded) })
		peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(gateway.proc("status"))[1]
		b.ReportMetric(float64(testkit.Must(strconv.Atoi(peak))>>10), "peak-MiB")
		gateway.kill()
	}
}

func (p *process) proc(file string) string {
	return string(testkit.Must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.Process.Pid, file))))
}

func (p *process) processorTime() time.Duration {
	const user, system, tick = 13, 14, 10 * time.Millisecond
	stat := strings.Fields(p.proc("stat"))
	return tick * time.Duration(testkit.Must(strconv.Atoi(stat[user]))+testkit.Must(strconv.Atoi(stat[system])))
}
