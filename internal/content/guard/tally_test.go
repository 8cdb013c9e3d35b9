package guard_test

import (
	"context"
	"maps"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

func TestChangesCountEachFindingOnceByItsRule(t *testing.T) {
	numbers, income, pin := detecting(guard.Mask), at("income", guard.Remove), at("pin", guard.Withhold)
	numbers.Name, income.Name, pin.Name = "numbers", "income", "pin"
	g := policy(numbers, income, pin).For(new(call.Call), guard.A2A, false)
	s := recording(chunk("a 622202"), chunk(spell("1234567894, CARD")), chunk(" z"), spell(`{"n":CARD,"income":"CARD"}`), `{"pin":1}`, done)
	answer := &relay.Answer{Source: s}
	_ = g.Screen(context.Background(), answer, guard.Origin{Past: s.past})
	for end := (*relay.End)(nil); end == nil; {
		_, end = answer.Source.Next(nil)
	}
	if got, want := g.Changes(), map[string]int{"numbers": 3, "income": 1, "pin": 1}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := (*guard.Guard)(nil).Changes(); got != nil {
		t.Errorf("no guard changed %v", got)
	}
}
