package jsonscan_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

var awkward = []string{"", `"`, `\`, `\"}`, "{[", "],", "é<", "a b"}

func randomValue(random *rand.Rand, depth int) any {
	switch random.IntN(3 + min(depth, 2)) {
	case 0:
		return awkward[random.IntN(len(awkward))]
	case 1:
		return random.NormFloat64()
	case 2:
		return []any{nil, true}[random.IntN(2)]
	case 3:
		return []any{randomValue(random, depth-1), randomValue(random, depth-1)}[:random.IntN(3)]
	}
	return randomObject(random, depth-1)
}

func randomObject(random *rand.Rand, depth int) map[string]any {
	object := map[string]any{}
	for range random.IntN(5) {
		object[awkward[random.IntN(len(awkward))]] = randomValue(random, depth)
	}
	return object
}

func TestMembersAgreeWithEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 2000 {
		text, _ := json.MarshalIndent(randomObject(random, 3), "", "\t")
		if i%2 == 0 {
			text, _ = json.Marshal(json.RawMessage(text))
		}
		want, got := map[string]json.RawMessage{}, map[string]json.RawMessage{}
		for name, value := range jsonscan.Members(text) {
			got[string(name)] = value
		}
		if err := json.Unmarshal(text, &want); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gave %q (%v)", text, got, err)
		}
		for name, value := range jsonscan.Members(text[:random.IntN(len(text))]) {
			if !bytes.Equal(value, want[string(name)]) {
				t.Fatalf("a cut copy of %s gave %q for %q", text, value, name)
			}
		}
	}
}

func TestPickRefusesASecondReading(t *testing.T) {
	for _, text := range []string{
		`[]`, `{"taskId":1,"taskId":2}`, `{"taskId":null,"task\u0049d":2}`, `{"TASKID":1}`, `{"task_id":1}`, `{"taskıd":1}`, `{"ta\u017fkId":1}`,
	} {
		if values, err := jsonscan.Pick([]byte(text), "taskId"); err == nil {
			t.Errorf("%s gave %q", text, values)
		}
	}
	values, err := jsonscan.Pick([]byte(`{"b":null,"x":{"a":1},"a": "v" }`), "a", "b", "c")
	if err != nil || !reflect.DeepEqual(values, [][]byte{[]byte(`"v"`), nil, nil}) {
		t.Errorf("got %q, %v", values, err)
	}
}
