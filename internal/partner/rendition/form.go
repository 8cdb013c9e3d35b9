// Package rendition leads from the bytes that were sealed or signed to what an
// agent had in hand: through the adapter's translation, and an SDK's own spelling.
package rendition

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2arpc"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// The protocols of a Form. Plain HTTP has no name.
const (
	MCP = "mcp"
	A2A = "a2a"
)

// A Form picks one of the adapter's translations. It is the adapter's word, and
// needs no trust: a verifier runs that translation itself, on what was sealed.
type Form struct {
	Protocol  string `json:"protocol,omitzero"`
	Operation string `json:"operation,omitzero"`
	// Version is the agent's, if it was translated for.
	Version string `json:"version,omitzero"`
	// CallID is the raw id of an A2A call over JSON-RPC.
	CallID string `json:"call_id,omitzero"`
	// Address is what an agent card was made to name.
	Address string `json:"address,omitzero"`
	// Held says that artifacts waited for their task to complete.
	Held bool `json:"held,omitzero"`
}

// Valid reports whether the adapter has such a translation.
func (f Form) Valid() bool {
	switch f.Protocol {
	case MCP:
		return (f.Version == "" || mcp.IsOlderRevision(f.Version)) && f.CallID == "" && f.Address == "" && !f.Held
	case A2A:
		return (f.Version == "" || f.Version == a2a.Version || f.Version == a2a.OlderVersion) && (f.CallID == "" || jsontext.Value(f.CallID).IsValid() && strings.ContainsAny(f.CallID[:1], `"-0123456789n`))
	}
	return f == Form{}
}

// Steps says in words whose rules apply, and what the translation does.
func (f Form) Steps() (steps []string) {
	if f.Protocol != "" {
		steps = append(steps, "as "+strings.ToUpper(f.Protocol)+" reads it")
	}
	if f.Version != "" {
		steps = append(steps, "translated to "+strings.ToUpper(f.Protocol)+" "+f.Version)
	}
	if f.CallID != "" {
		steps = append(steps, "in JSON-RPC")
	}
	if f.Address != "" {
		steps = append(steps, "with the address "+f.Address+", which is not sealed")
	}
	if f.Held {
		steps = append(steps, "with artifacts held back")
	}
	return steps
}

// Sifts reports whether an agent may get fewer events than were sealed, or in another order.
func (f Form) Sifts() bool { return f.Held || f.Version != "" && f.Operation == mcp.Listen }

// Body returns what an agent can have been given for a whole answer.
func (f Form) Body(status int, body []byte) [][]byte {
	if f.Protocol != A2A {
		return f.Event(sse.Event{Data: body})
	}
	if card, err := a2a.ReadCard(body); f.Address != "" && status/100 == 2 && err == nil {
		card.OfferAll(f.Address)
		if body = card.JSON(); f.Version == a2a.OlderVersion && status == http.StatusOK {
			card, _ = a2a.ReadCard(body)
			card.AddOlderForm()
			body = card.JSON()
		}
	}
	if f.Held && status < http.StatusBadRequest {
		var err error
		if body, err = a2a.OnlyCompletedArtifacts(f.Operation, body); err != nil {
			return nil
		}
	}
	if f.CallID != "" {
		body, _ = f.call().Response(status, body)
	}
	return [][]byte{body}
}

// Event returns the data of each event that an agent can have been given for a sealed one.
func (f Form) Event(event sse.Event) [][]byte {
	if f.Protocol == MCP && f.Version != "" {
		return mcp.ForOlderClient(f.Version, f.Operation, event.Data, []byte(anyID))
	}
	given := [][]byte{event.Data}
	if f.Held {
		if read, _ := a2a.ReadEvent(event.Data); read.Kind == a2a.Snapshot {
			given = append(append(given, a2a.WithoutArtifacts(event.Data)), read.ArtifactUpdates()...)
		}
	}
	if f.CallID != "" {
		for i, data := range given {
			given[i] = f.call().EventData(sse.Event{Type: event.Type, Data: data})
		}
	}
	return given
}

func (f Form) call() *a2arpc.Call {
	return a2arpc.Answering(cmp.Or(f.Version, a2a.Version), f.Operation, []byte(f.CallID))
}
