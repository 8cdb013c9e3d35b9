package bench

import (
	"encoding/json"
	"testing"
)

func TestEventsAreJSONOfTheChosenSize(t *testing.T) {
	_, update := taskEvents(taskID(1), 300)
	for size, s := range map[int]shape{100: notification(100), 134: notification(134), 135: notification(135), 4096: toolResult(4096), 300: update} {
		event := s.append(nil, 7, 42)
		if sent, err := s.read(event, 7); len(event) != size || !json.Valid(event) || sent != 42 || err != nil {
			t.Errorf("for %d bytes got %s, sent at %d: %v", size, event, sent, err)
		}
	}
}

func TestAWrongEventIsNoticed(t *testing.T) {
	_, ours := taskEvents(taskID(1), 300)
	_, theirs := taskEvents(taskID(2), 300)
	changed := ours.append(nil, 7, 0)
	changed[290]++
	for name, event := range map[string][]byte{
		"the next": ours.append(nil, 8, 0), "another task's": theirs.append(nil, 7, 0), "a cut": ours.append(nil, 7, 0)[:20], "a changed": changed,
	} {
		if _, err := ours.read(event, 7); err == nil {
			t.Errorf("%s event passed", name)
		}
	}
}
