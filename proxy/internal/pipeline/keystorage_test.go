package pipeline_test

import (
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

func TestSoftwareKeysCancelNoColleaguesTaskBeyondPublicReads(t *testing.T) {
	a, _ := startGoverned(t, time.Hour, func(c *config.Gateway) { c.Partners["admin"].KeyStorage = settings.Software })
	a.running()
	a.as("admin").refuses("404 TASK_NOT_FOUND", cancelTask, "")
}

func TestSoftwareKeysCancelTheirOwnTaskAndReadNothingOfIt(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	a.running()
	a.Folder.Edit(devsetup.GatewayFile, "    services:\n", "    key_storage: software\n    services:\n")
	a.Reload()
	a.refuses("403 SOFTWARE_KEYS", getTask, "")
	got := a.answered(cancelTask, "", 200, `{"id":"t","status":{"state":"TASK_STATE_CANCELED"},"history":["secret"],"artifacts":["secret"]}`)
	if !strings.HasPrefix(got, "200") || strings.Contains(got, "secret") {
		t.Errorf("got %s", got)
	}
}
