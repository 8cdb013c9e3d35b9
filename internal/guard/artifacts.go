package guard

import (
	"errors"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// maxThreads is the most artifacts of a task whose text may end in a digit at one time.
const maxThreads = 4096

var errTooManyThreads = errors.New("too many unfinished artifacts end in a digit")

// Past visits the data of a task's events, from the first up to the given one, which it leaves out.
type Past func(before *envelope.Event, visit func(data []byte)) error

// artifacts follows the text of a task's artifacts from chunk to chunk.
type artifacts struct {
	detector *detector
	past     Past
	// informed says that the threads reflect all of the task's earlier events.
	informed bool
	threads  map[string]*thread // by artifact
	spare    *thread
}

// readRecorded does not validate a chunk again, as its recorder has.
func readRecorded(data []byte) a2a.Event {
	if update := jsonscan.Get(data, "artifactUpdate"); len(update) > 0 && update[0] == '{' {
		return a2a.Event{Kind: a2a.ArtifactUpdate}
	}
	read, _ := a2a.ReadEvent(data)
	return read
}

func (a *artifacts) idle() bool { return a.informed && len(a.threads) == 0 }

// follow takes a recorded event, and returns the thread of a chunk that may go on.
func (a *artifacts) follow(event *envelope.Event, read *a2a.Event, found *findings) (*thread, error) {
	if read.Kind == a2a.ArtifactUpdate && !a.informed && event.Cursor.Seq > 1 {
		if err := a.recall(event); err != nil {
			return nil, err
		}
	}
	a.informed = a.informed || read.Kind == a2a.Snapshot || event.Cursor.Seq == 1
	if completed(read.Status) && !event.Resync { // after a gap, a number may have gone on unseen
		a.endAll((*thread).finish)
	}
	t := a.take(event.Data, read.Kind, found)
	if len(a.threads) > maxThreads {
		return nil, errTooManyThreads
	}
	return t, nil
}

// recall reads what a stream that starts midway has missed.
func (a *artifacts) recall(event *envelope.Event) error {
	var gone findings
	err := a.past(event, func(data []byte) {
		if len(a.threads) <= maxThreads {
			gone.reset()
			if t := a.take(data, readRecorded(data).Kind, &gone); t != nil {
				t.forget(&gone)
			}
		}
	})
	a.informed = true
	return err
}

func (a *artifacts) take(data []byte, kind a2a.Kind, found *findings) *thread {
	switch kind {
	case a2a.Snapshot:
		a.endAll((*thread).hurry)
		a.takeTask(data, jsonscan.Get(data, "task"), found)
	case a2a.ArtifactUpdate:
		var artifact []byte
		var appends, last bool
		for name, value := range jsonscan.Members(jsonscan.Get(data, "artifactUpdate")) {
			switch string(name) {
			case "artifact":
				artifact = value
			case "append":
				appends = string(value) == "true"
			case "lastChunk":
				last = string(value) == "true"
			}
		}
		return a.takeChunk(data, artifact, appends, last, found)
	}
	return nil
}

// takeTask does not keep a whole task waiting, since it does not say which artifacts may go on.
func (a *artifacts) takeTask(data, task []byte, found *findings) {
	if completed(jsonscan.Get(task, "status")) {
		return
	}
	for artifact := range jsonscan.Elements(jsonscan.Get(task, "artifacts")) {
		if t := a.takeChunk(data, artifact, false, false, found); t != nil {
			t.hurry(a.detector)
		}
	}
}

func (a *artifacts) takeChunk(data, artifact []byte, appends, last bool, found *findings) *thread {
	id := jsonscan.Text(jsonscan.Get(artifact, "artifactId"))
	t, known := a.threads[string(id)]
	if !known {
		if t = a.spare; t == nil {
			t = new(thread)
		}
	} else if !appends {
		t.hurry(a.detector)
	}
	if !known || !appends {
		t.tail = t.tail[:0]
	}
	for part := range jsonscan.Elements(jsonscan.Get(artifact, "parts")) {
		if text := jsonscan.Get(part, "text"); len(text) > 2 && text[0] == '"' {
			t.add(a.detector, text[1:len(text)-1], found, cap(data)-cap(text)+1) // text is a part of data
		}
	}
	if last || len(t.tail) == 0 {
		t.finish(a.detector)
		delete(a.threads, string(id))
		a.spare = t
		return nil
	}
	if !known {
		if a.threads == nil {
			a.threads = map[string]*thread{}
		}
		a.threads[string(id)], a.spare = t, nil
	}
	return t
}

func (a *artifacts) endAll(end func(*thread, *detector)) {
	for _, t := range a.threads {
		end(t, a.detector)
	}
	clear(a.threads)
}

// hideOpenEnds is for a whole answer, which may catch a task in the middle of a number.
func hideOpenEnds(d *detector, body []byte, found *findings) {
	a := artifacts{detector: d}
	a.takeTask(body, body, found)
	a.takeTask(body, jsonscan.Get(body, "task"), found)
	for task := range jsonscan.Elements(jsonscan.Get(body, "tasks")) {
		a.takeTask(body, task, found)
	}
}
