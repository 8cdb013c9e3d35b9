package guard

import (
	"errors"
	"hash/maphash"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// maxThreads is the most artifacts of a task that are followed at one time.
const maxThreads = 4096

var errTooManyThreads = errors.New("too many artifacts are unfinished")

// Past visits the data of a task's events, from the first up to the given one, which it leaves out. If that has no cursor, it visits all.
type Past func(before *envelope.Event, visit func(data []byte)) error

// artifacts follows the text of a task's artifacts from chunk to chunk.
type artifacts struct {
	in   *inspector
	past Past
	// informed says that the threads reflect all of the task's earlier events.
	informed bool
	whole    bool               // the payload is an answer, which the task's history may lack
	threads  map[uint64]*thread // those that end within digits, or all under a path rule, by the hash of their artifact's ID
	// latest is the thread that was last closed. It still has the words that may label its next number.
	latest   *thread
	latestID uint64
}

// readRecorded does not validate a chunk again, as its recorder has.
func readRecorded(data []byte) a2a.Event {
	if update := jsonscan.Get(data, "artifactUpdate"); len(update) > 0 && update[0] == '{' {
		return a2a.Event{Kind: a2a.ArtifactUpdate}
	}
	read, _ := a2a.ReadEvent(data)
	return read
}

// follow takes a recorded event, and returns the thread of a chunk that may go on.
func (a *artifacts) follow(event *envelope.Event, read *a2a.Event, found *findings) (*thread, error) {
	if !a.informed && hasText(read) && event.Cursor.Seq > 1 {
		if err := a.recall(event); err != nil {
			return nil, err
		}
	}
	a.informed = a.informed || event.Cursor.Seq == 1
	if read.State == a2a.Completed && !event.Resync { // after a gap, a number may have gone on unseen
		a.endAll((*thread).finish)
	}
	a.in.work.grant(event.Data)
	t := a.take(event.Data, read, found)
	if len(a.threads) > maxThreads {
		return nil, errTooManyThreads
	}
	return t, nil
}

func hasText(read *a2a.Event) bool {
	return read.Kind == a2a.Snapshot || read.Kind == a2a.ArtifactUpdate || read.Kind == a2a.StatusUpdate && jsonscan.Get(read.Status, "message") != nil
}

// recall reads what a stream that starts midway has missed.
func (a *artifacts) recall(event *envelope.Event) error {
	var gone findings
	err := a.past(event, func(data []byte) {
		if len(a.threads) <= maxThreads {
			gone.reset()
			a.in.work.grant(data)
			read := readRecorded(data)
			if t := a.take(data, &read, &gone); t != nil {
				t.forget(&gone)
			}
			a.in.inspect(data, &gone) // for the masks that a reader has seen
		}
	})
	a.informed = true
	return err
}

func (a *artifacts) take(data []byte, read *a2a.Event, found *findings) *thread {
	a.in.leadAt = 0
	switch read.Kind {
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
	case a2a.StatusUpdate: // its messages count as the chunks of an artifact without an ID
		if message := jsonscan.Get(read.Status, "message"); message != nil {
			t := a.takeChunk(data, message, true, read.Phase != a2a.Active, found)
			a.in.leadAt = 0 // but one may as well be a sentence of its own
			return t
		}
	}
	return nil
}

func (a *artifacts) takeChunk(data, artifact []byte, appends, last bool, found *findings) *thread {
	var id uint64
	var parts []byte
	for name, value := range jsonscan.Members(artifact) {
		switch string(name) {
		case "artifactId":
			id = maphash.Bytes(seed, jsonscan.Text(value))
		case "parts":
			parts = value
		}
	}
	t, d := a.threadOf(id), &a.in.detector
	if !appends {
		t.hurry(d)
		t.restart()
		t.paths = tracker{}
	}
	if a.in.pieces == nil && len(a.in.paths) > 0 {
		a.in.pieces = map[int]bool{}
	}
	for part := range jsonscan.Elements(parts) {
		if text := jsonscan.Get(part, "text"); len(text) > 2 && text[0] == '"' {
			at := cap(data) - cap(text) + 1 // text is a part of data
			if a.in.leadAt == 0 {
				a.in.lead.set(&t.lead)
				a.in.lead.add(t.tail)
				a.in.leadAt = at
			}
			if t.add(a.in, text[1:len(text)-1], found, at); len(a.in.paths) > 0 {
				a.in.pieces[at] = t.paths.track(a.in, text[1:len(text)-1], at, found)
			}
		}
	}
	if !last && !a.whole {
		t.allow(d)
	}
	if last || len(t.tail) == 0 && !t.inDataURL && len(a.in.paths) == 0 {
		t.finish(d)
		delete(a.threads, id)
		a.latest, a.latestID = t, id
		return nil
	}
	if a.threads == nil {
		a.threads = map[uint64]*thread{}
	}
	a.threads[id] = t
	return t
}

func (a *artifacts) threadOf(id uint64) *thread {
	t := a.threads[id]
	if t == nil {
		if t, a.latest = a.latest, nil; t == nil {
			t = new(thread)
		} else if a.latestID != id {
			t.restart()
			t.paths = tracker{}
		}
	}
	return t
}

func (a *artifacts) endAll(end func(*thread, *detector)) {
	for _, t := range a.threads {
		end(t, &a.in.detector)
	}
	clear(a.threads)
	a.latest = nil
}
