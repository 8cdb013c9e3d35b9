package redisstore_test

import (
	"flag"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// An example cannot skip itself, as the tests do that lack Redis.
func TestMain(m *testing.M) {
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("CI") == "" {
		_ = flag.Set("test.skip", "^Example")
	}
	m.Run()
}

// startRedis runs an empty server for an example.
func startRedis(settings ...string) (address string, stop func()) {
	port, dir := testkit.FreePort(), testkit.Must(os.MkdirTemp("", "redis"))
	server := exec.Command("redis-server", append([]string{"--bind", "127.0.0.1", "--port", port, "--dir", dir}, settings...)...)
	if err := server.Start(); err != nil {
		panic(err)
	}
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if answer, _ := exec.Command("redis-cli", "-h", "127.0.0.1", "-p", port, "ping").Output(); string(answer) == "PONG\n" {
			break
		}
	}
	return "127.0.0.1:" + port, func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		_ = os.RemoveAll(dir)
	}
}
