package adapter_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestOfficialClientFindsItsTenantAndResumesThere(t *testing.T) {
	bank := samplebank.Handler("http://inside.invalid")
	p := start(t, func(w http.ResponseWriter, r *http.Request) {
		below, ours := strings.CutPrefix(r.URL.Path, "/a2a/华东/")
		if ours {
			r.URL.Path, r.URL.RawPath = "/a2a/"+below, ""
		} else if strings.HasPrefix(r.URL.Path, "/a2a/") {
			t.Errorf("the upstream got %s", r.URL)
		}
		bank.ServeHTTP(w, r)
	}, testbed.Options{Files: func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "kind: a2a", "kind: a2a\n    multi_tenant: true")
		f.Edit(devsetup.GatewayFile, "id: demo-partner", "id: demo-partner\n    tenants: [华东]")
	}}, holding)

	httpClient := new(http.Client)
	card := testkit.Must(agentcard.NewResolver(httpClient).Resolve(t.Context(), p.url))
	client := testkit.Must(a2aclient.NewFromCard(t.Context(), card, a2aclient.WithRESTTransport(httpClient)))
	var id a2a.TaskID
	var seen string
	for event, err := range client.SendStreamingMessage(t.Context(), &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(samplebank.Slowly))}) {
		if seen += string(testkit.Must(json.Marshal(testkit.Must(event, err)))); id == "" {
			id = event.TaskInfo().TaskID
			p.gateway.Restart()
		}
	}
	if !strings.Contains(seen, "draft offer") || !strings.Contains(seen, "TASK_STATE_COMPLETED") || !strings.Contains(p.log.String(), "resuming") {
		t.Errorf("streamed %s", seen)
	}
	if task := testkit.Must(client.GetTask(t.Context(), &a2a.GetTaskRequest{ID: id})); len(task.Artifacts) != 1 {
		t.Errorf("got %+v", task)
	}
}
