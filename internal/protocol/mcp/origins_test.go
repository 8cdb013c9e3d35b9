package mcp_test

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestOriginsAsPeopleWriteThem(t *testing.T) {
	var origins mcp.Origins
	for _, entry := range []string{"HTTPS://App.Example:443/", "http://[::1]:*", "http://intranet:8080"} {
		origins = append(origins, testkit.Must(mcp.ParseOrigin(entry)))
	}
	for origin, allowed := range map[string]bool{
		"https://app.example": true, "http://[::1]": true, "http://[::1]:3000": true, "http://intranet:8080": true,
		"http://app.example": false, "https://app.example:8443": false, "https://app.example.org": false, "http://intranet": false, "null": false, "": false,
	} {
		if origins.Allow(origin) != allowed {
			t.Errorf("%q: want %v", origin, allowed)
		}
	}
	for _, entry := range []string{"*", "null", "app.example", "https://*.example", "https://app.example/path", "https://user@app.example"} {
		if _, err := mcp.ParseOrigin(entry); err == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
}
