package main

import (
	"net/http"
	"testing"
)

func TestADriverThatThisBuildLacksIsNamed(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.NotFoundHandler())
	s.edit("gateway.yaml", "private_key: bank/sign.key.pem", "{public_key: bank/sign.pub.pem, devices: [{driver: acme}]}")
	const says = `device hsm-1: driver "acme": this program has no such HSM driver`
	launch(t, "serve", "-c", s.path("gateway.yaml")).expectExit(t, 1, says)
	s.check("gateway.yaml", 1, "FAIL .*"+says+".*\n +hint: Only that program")
}
