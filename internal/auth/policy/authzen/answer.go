package authzen

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

func decodeSingle(answer []byte, into []policy.Decision) (err error) {
	into[0], err = decision(answer)
	return err
}

func decodeBatch(answer []byte, into []policy.Decision) error {
	members, err := jsonscan.Pick(answer, "evaluations")
	if err != nil {
		return err
	}
	var items []json.RawMessage
	if json.Unmarshal(members[0], &items) != nil {
		return errors.New("evaluations is missing or not a list")
	} else if len(items) != len(into) {
		return fmt.Errorf("%d answers to %d questions", len(items), len(into))
	}
	for i, item := range items {
		if into[i], err = decision(item); err != nil {
			return err
		}
	}
	return nil
}

func decision(answer []byte) (policy.Decision, error) {
	members, err := jsonscan.Pick(answer, "decision", "context")
	if err != nil {
		return policy.Decision{}, err
	}
	verdict := string(members[0])
	if verdict != "true" && verdict != "false" {
		return policy.Decision{}, errors.New("decision is missing or not a boolean")
	}
	details, err := jsonscan.Pick(members[1], "error", "rules")
	if err != nil {
		return policy.Decision{}, fmt.Errorf("context: %w", err)
	}
	d := policy.Decision{Allow: verdict == "true"}
	// A batch reports a failed item as a denial. If the server is at fault, nothing was decided.
	if status, _ := strconv.Atoi(string(jsonscan.Get(details[0], "status"))); blamesServer(status) {
		return policy.Decision{}, fmt.Errorf("an evaluation failed with status %d", status)
	} else if d.Allow && details[0] != nil {
		return policy.Decision{}, errors.New("an evaluation both allows and reports an error")
	}
	// The context is free-form, so rules of another shape are no error.
	if json.Unmarshal(details[1], &d.Rules) != nil {
		d.Rules = nil
	}
	return d, nil
}

func blamesServer(status int) bool {
	return status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}
