package main

import (
	"fmt"
	"strings"
)

const epoch = "00a1b2c3d4e5f607"

func task(seq int64) frame {
	return frame{data: fmt.Sprint("task event ", seq), members: object{"task_id": "t1", "task_epoch": epoch, "task_event_seq": seq}}
}

func (f frame) with(members object) frame {
	f.members = f.members.with(members)
	return f
}

func (f frame) held() frame {
	f.unsealed = true
	return f
}

func streamOf(events ...frame) stream { return stream{events: events} }

// resumed is a stream whose client asked to resume after one event, and whose head says another.
func resumed(asked uint64, said any, events ...frame) stream {
	return stream{events: append(noEvents, events...), head: head{
		members:  object{"resume_after": said},
		verifier: func(in *input) { in.TaskID, in.ResumeAfter = "t1", asked },
	}}
}

func (s *set) tasks() {
	s.group("task-members", "`resync`, `task_epoch`, `task_event_seq`, `task_id` | Optional", "An event from a task's ledger has all three", "any other event has none of them, nor `resync`",
		"`task_epoch` is 8 random bytes, hex", "`resync: true` marks an event", "A task event's `id` is its cursor", "on plain HTTP routes only")
	s.add("A task from its start", streamOf(task(1), task(2), task(3)).passes())
	s.add("A resync under a new epoch", streamOf(task(1), task(2).with(object{"resync": true, "task_epoch": "ffffffffffffffff"})).passes())
	s.add("Another event between task events", streamOf(task(1), frame{data: "other"}, task(2), frame{data: "last"}).passes())
	s.add("A withheld event moves the cursor", streamOf(task(1), withheld.with(task(2).members)).passes())
	s.add("A held event does not move the cursor", stream{events: []frame{task(1), task(2).held()}, frames: order(0, 1, 2)}.fails(1, "truncated"))
	for _, name := range []string{"task_id", "task_epoch", "task_event_seq"} {
		s.add("No "+name, streamOf(task(1), task(2).with(object{name: nil})).fails(1, "malformed"))
		s.add("Only "+name, withMeta(object{name: task(1).members[name]}).fails(1, "malformed"))
	}
	s.add("A resync outside a task", withMeta(object{"resync": true}).fails(1, "malformed"))
	s.add("An empty task_id", streamOf(task(1).with(object{"task_id": ""})).fails(0, "malformed"))
	s.add("A short epoch", streamOf(task(1).with(object{"task_epoch": epoch[2:]})).fails(0, "malformed"))
	s.add("An epoch in upper case", streamOf(task(1).with(object{"task_epoch": strings.ToUpper(epoch)})).fails(0, "malformed"))
	s.add("A task event with an id of its own", streamOf(task(1).with(object{"id": "7"})).fails(0, "malformed"))

	s.group("task-order", "`task_event_seq` counts from 1", "Within a stream it rises by exactly 1, and `task_id` stays the same: that of the request",
		"At the first event of its own turn", "under the sequence number that this state reflects")
	s.add("A stream that starts later in the task", resumed(0, nil, task(41), task(42)).passes())
	s.add("A sequence that passes 2^32", streamOf(task(1<<32-1), task(1<<32)).passes())
	s.add("A sequence from 0", streamOf(task(0)).fails(0, "malformed", "task_order"))
	s.add("A gap", streamOf(task(1), task(3)).fails(1, "task_order"))
	s.add("A gap at a resync", streamOf(task(1), task(3).with(object{"resync": true})).fails(1, "task_order"))
	s.add("A gap behind another event", streamOf(task(1), frame{data: "other"}, task(3)).fails(2, "task_order"))
	s.add("A gap drops the whole of its burst", streamOf(task(1), task(2).held(), task(4)).fails(1, "task_order"))
	s.add("A repeat", streamOf(task(1), task(1)).fails(1, "task_order"))
	s.add("A step back", streamOf(task(2), task(1)).fails(1, "task_order"))
	s.add("A change of task", streamOf(task(1), task(2).with(object{"task_id": "t2"})).fails(1, "task_order"))
	s.add("Another task than the request's", resumed(0, nil, task(1).with(object{"task_id": "t2"})).fails(0, "task_order"))

	s.group("task-resume", "A resuming client requires it, and the first `task_event_seq` must be one more", "even with no events")
	s.add("A resumed stream", resumed(5, 5, task(6), task(7)).passes())
	s.add("A resumed stream with nothing new", resumed(5, 5).passes())
	s.add("A head that ignores the cursor", resumed(5, nil, task(6)).fails(0, "task_order"))
	s.add("A head that resumes elsewhere", resumed(5, 6, task(7)).fails(0, "task_order"))
	s.add("A head that resumes unasked", resumed(0, 5, task(6)).fails(0, "task_order"))
	s.add("A head that resumes after 0", resumed(0, 0, task(1)).fails(0, "malformed"))
	s.add("A first event that repeats the cursor", resumed(5, 5, task(5)).fails(0, "task_order"))
	s.add("A first event that skips one", resumed(5, 5, task(7)).fails(0, "task_order"))

	s.group("task-cursor", "has no leading zero in a cursor", "`Last-Event-ID: <task_epoch>-<task_event_seq>`", "A malformed cursor")
	cursor := func(text string, seq uint64) vector {
		return newVector("cursor", input{Cursor: text}, answer{Seq: seq}, pairs{{"epoch", epoch}})
	}
	s.add("The first event", cursor(epoch+"-1", 1))
	s.add("The largest sequence number", cursor(epoch+"-9007199254740991", maxNumber))
	for _, bad := range (pairs{
		{"A sequence number of 0", epoch + "-0"}, {"A sequence number of 2^53", epoch + "-9007199254740992"}, {"A leading zero", epoch + "-01"},
		{"A sign", epoch + "-+1"}, {"No sequence number", epoch + "-"}, {"No epoch", "7"}, {"A short epoch", epoch[2:] + "-1"},
		{"An epoch in upper case", strings.ToUpper(epoch) + "-1"}, {"A third part", epoch + "-1-1"},
	}) {
		s.add(bad[0], refused(cursor(bad[1], 0), "malformed"))
	}
}
