package main

import "fmt"

func atGateway(change func(*input)) request { return request{gateway: change} }

func (s *set) admission() {
	// The gateway's steps in their order, each with a way to fail it alone.
	steps := []struct {
		rule   string
		status int
		code   string
		spoil  func(*input)
	}{
		{"The rules above", 400, "malformed_request", func(in *input) { in.Headers = append(in.Headers, [2]string{"Accept", "*/*"}) }},
		{"The authority is one of the gateway's own", 421, "wrong_authority", func(in *input) { in.Authority = "other.example" }},
		{"The app is registered and the key is its own, valid now", 401, "unknown_key", func(in *input) { in.Apps[appID] = strangerKey.valid(0, 0) }},
		{"The timestamp is within the window", 401, "stale_timestamp", func(in *input) { in.Now += 301_000 }},
		{"The signature verifies", 401, "bad_signature", func(in *input) { in.Method = "PUT" }},
		{"The body, hashed as it arrives, is within the limit", 413, "too_large", func(in *input) { in.MaxBody = len(in.Body) - 1 }},
		{"Its digest matches", 401, "body_mismatch", func(in *input) { in.Body[11] = '9' }},
		{"The timestamp is still within the window", 401, "stale_timestamp", func(in *input) { in.BodyTakes = 301_000 }},
		{"The nonce store answers", 503, "unavailable", func(in *input) { in.StoreDown = true }},
		{"(app, nonce) is new", 401, "replayed", func(in *input) { in.UsedNonces = map[string]string{appID: nonce} }},
	}
	rules := []string{"The gateway checks in this order"}
	for _, step := range steps {
		rules = append(rules, step.rule)
	}
	s.group("admission", rules...)
	for i, step := range steps {
		s.add(fmt.Sprintf("Step %d fails", i+1), atGateway(step.spoil).refused(step.status, step.code))
		if i+1 < len(steps) {
			both := atGateway(func(in *input) { step.spoil(in); steps[i+1].spoil(in) })
			s.add(fmt.Sprintf("Step %d comes before step %d", i+1, i+2), both.refused(step.status, step.code))
		}
	}
	s.add("An unknown app", with("Bank-App-Id", "crm").refused(401, "unknown_key"))
	s.add("The key of another app", atGateway(func(in *input) {
		in.Apps["crm"], in.Apps[appID] = in.Apps[appID], strangerKey.valid(0, 0)
	}).refused(401, "unknown_key"))
	s.add("A key that has expired", atGateway(func(in *input) { in.Apps[appID] = partnerKey.valid(0, now-1) }).refused(401, "unknown_key"))
	s.add("A key that is not yet valid", atGateway(func(in *input) { in.Apps[appID] = partnerKey.valid(now+1, 0) }).refused(401, "unknown_key"))
	s.add("A key that is valid just now", atGateway(func(in *input) { in.Apps[appID] = partnerKey.valid(now, now) }).admitted())
	s.add("A timestamp 300 s old", with("Bank-Timestamp", "1799999700").admitted())
	s.add("A timestamp 300 s ahead", with("Bank-Timestamp", "1800000300").admitted())
	s.add("A timestamp 301 s ahead", with("Bank-Timestamp", "1800000301").refused(401, "stale_timestamp"))
	s.add("A timestamp in milliseconds", with("Bank-Timestamp", timestamp+"000").refused(401, "stale_timestamp"))
	s.add("A timestamp that wraps round to now in 64 bits", with("Bank-Timestamp", "18446744075509551616").refused(401, "stale_timestamp"))
	s.add("A body at the limit", atGateway(func(in *input) { in.MaxBody = len(in.Body) }).admitted())
	s.add("A nonce that another app has used", atGateway(func(in *input) { in.UsedNonces = map[string]string{"crm": nonce} }).admitted())
}
