package a2a

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// RepointCard makes an agent card name url as its only address, since clients
// send every later call to wherever the card says.
func RepointCard(card []byte, url string) ([]byte, error) {
	var members map[string]json.RawMessage
	var interfaces []map[string]json.RawMessage
	if json.Unmarshal(card, &members) != nil || json.Unmarshal(members["supportedInterfaces"], &interfaces) != nil {
		return nil, errors.New("the agent card is not an object with supportedInterfaces")
	}
	var served []call.Object
	for _, i := range interfaces {
		version := string(jsonscan.Text(i["protocolVersion"]))
		if string(jsonscan.Text(i["protocolBinding"])) == "HTTP+JSON" && !strings.HasPrefix(version, "0.") {
			served = append(served, call.Object{"url": url, "protocolBinding": "HTTP+JSON", "protocolVersion": version})
		}
	}
	if served == nil {
		return nil, errors.New("the agent card offers no HTTP+JSON interface of A2A 1.0")
	}

	repointed := call.Object{}
	for name, value := range members {
		switch strings.ToLower(strings.ReplaceAll(name, "_", "")) {
		// Addresses, also in the forms before 1.0, and signatures that the change breaks.
		case "supportedinterfaces", "url", "additionalinterfaces", "preferredtransport", "signatures":
		default:
			repointed[name] = value
		}
	}
	repointed["supportedInterfaces"] = served
	return repointed.JSON(), nil
}
