package envelope

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestStreamsSealedByTheBankMustStillFollowTheRules(t *testing.T) {
	plain := func() *rogue { return newRogue(false, nil, true).event("a", nil, true) }
	secret := func() *rogue { return newRogue(true, nil, true).encrypted("a", true) }
	task := func(id string, seq int) object {
		return object{"task_id": id, "task_event_seq": seq, "task_epoch": "00112233aabbccdd"}
	}
	headed := func(changes object) string { return newRogue(false, changes, true).event("a", nil, true).complete() }
	unsealed := func(count int, data string) string {
		r := plain()
		for range count {
			r.event(data, nil, false)
		}
		return r.complete()
	}
	evidence := func(v *Verifier) { *v = Verifier{Keys: v.Keys, Evidence: true} }
	resume := func(v *Verifier) { v.ResumeAfter = 6 }
	key, otherKey := []byte("sixteen byte key"), []byte("some other key!!")
	runOverhead := len(`{"payload_mode":"plaintext","stream_chunk_seq":2}` + "\n\n{}")

	for name, c := range map[string]struct {
		stream   string
		set      func(*Verifier)
		released int
		want     error
	}{
		"good":               {secret().event("b", nil, false).complete(), nil, 2, io.EOF},
		"empty input":        {"", nil, 0, ErrTruncated},
		"no ending":          {plain().event("b", nil, false).String(), nil, 1, ErrTruncated},
		"cut ending":         {strings.TrimSuffix(plain().complete(), "\n"), nil, 1, ErrTruncated},
		"unsealed ending":    {plain().end(nil, false).String(), nil, 1, ErrMalformed},
		"wrong count":        {plain().event("b", nil, false).end(object{"event_count": 1}, true).String(), nil, 1, ErrBrokenChain},
		"wrong final hash":   {plain().end(object{"final_chain_hash": testDigest.String()}, true).String(), nil, 1, ErrBrokenChain},
		"unknown reason":     {plain().end(object{"reason": "done"}, true).String(), nil, 1, ErrMalformed},
		"skipped number":     {plain().event("b", object{"stream_chunk_seq": 3}, true).complete(), nil, 1, ErrBrokenChain},
		"second start":       {plain().String() + plain().complete(), nil, 1, ErrMalformed},
		"no start":           {plain().complete()[newRogue(false, nil, true).Len():], nil, 0, ErrMalformed},
		"untyped frame":      {plain().String() + "data: a\ndata: b\n\n", nil, 1, ErrMalformed},
		"no payload line":    {plain().frame("bank.signed-event", true, "{}").String(), nil, 1, ErrMalformed},
		"invalid UTF-8":      {plain().event("\xff", nil, true).complete(), nil, 1, ErrMalformed},
		"comments and ids":   {strings.ReplaceAll(plain().complete(), "\n\n", "\nid: 1\n\n: x\nretry: 1\n\n"), nil, 1, io.EOF},
		"more, live":         {plain().complete() + "data: x\n\n", nil, 1, io.EOF},
		"more, in a file":    {plain().complete() + "data: x\n\n", evidence, 1, ErrMalformed},
		"other version":      {headed(object{"version": 2}), nil, 0, ErrUnsupported},
		"other suite":        {headed(object{"suite": "none"}), nil, 0, ErrUnsupported},
		"other status":       {headed(object{"status": 500}), nil, 0, ErrMalformed},
		"other app":          {headed(object{"app_id": "other"}), nil, 0, ErrWrongRequest},
		"other request":      {headed(object{"request_digest": Digest{}.String()}), nil, 0, ErrWrongRequest},
		"forbidden header":   {headed(object{"headers": object{"set-cookie": "a"}}), nil, 0, ErrMalformed},
		"longest run":        {unsealed(maxRunFrames, ""), nil, 1 + maxRunFrames, io.EOF},
		"run of too many":    {unsealed(maxRunFrames+1, ""), nil, 1, ErrTooLarge},
		"largest run":        {unsealed(1, strings.Repeat("x", maxRunBytes-runOverhead)), nil, 2, io.EOF},
		"run of too much":    {unsealed(1, strings.Repeat("x", maxRunBytes-runOverhead+1)), nil, 1, ErrTooLarge},
		"payload too large":  {plain().event(strings.Repeat("x", MaxPayload+1), nil, true).String(), nil, 1, ErrTooLarge},
		"withheld with data": {plain().event("b", object{"withheld": true}, true).complete(), nil, 1, ErrMalformed},
		"withheld, redacted": {plain().frame("bank.redacted-event", true, plain().meta("plaintext", object{"withheld": true}), testDigest.String()).String(), evidence, 1, ErrMalformed},
		"redacted, live":     {plain().redacted("b").complete(), nil, 1, ErrMalformed},
		"redacted evidence":  {plain().redacted("b").complete(), evidence, 2, io.EOF},

		"task in order":   {plain().event("b", task("t", 4), true).event("c", task("t", 5), true).complete(), nil, 3, io.EOF},
		"task gap":        {plain().event("b", task("t", 4), true).event("c", task("t", 6), true).complete(), nil, 2, ErrTaskOrder},
		"task repeat":     {plain().event("b", task("t", 4), true).event("c", task("t", 4), true).complete(), nil, 2, ErrTaskOrder},
		"task changes":    {plain().event("b", task("t", 4), true).event("c", task("u", 5), true).complete(), nil, 2, ErrTaskOrder},
		"task not asked":  {plain().event("b", task("t", 4), true).complete(), func(v *Verifier) { v.TaskID = "u" }, 1, ErrTaskOrder},
		"task with an id": {plain().event("b", changed(task("t", 4), object{"id": "1"}), true).complete(), nil, 1, ErrMalformed},
		"not resumed":     {plain().complete(), resume, 0, ErrTaskOrder},
		"resumed unasked": {headed(object{"resume_after": 6}), nil, 0, ErrTaskOrder},
		"resumed late":    {newRogue(false, object{"resume_after": 6}, true).event("a", task("t", 8), true).complete(), resume, 0, ErrTaskOrder},

		"ciphertext without a key in the head": {plain().encrypted("b", true).complete(), nil, 1, ErrMalformed},
		"ciphertext that is not base64":        {secret().event("b", object{"payload_mode": "ciphertext"}, true).complete(), nil, 1, ErrMalformed},
		"decrypts to a CR":                     {secret().encrypted("b", false).encrypted("\r", true).complete(), nil, 1, ErrMalformed},
		"no decryption key":                    {secret().complete(), func(v *Verifier) { v.Decrypter = nil }, 0, ErrDecryption},
		"evidence without the key":             {secret().complete(), evidence, 1, io.EOF},
		"plaintext refused":                    {secret().event("", object{"withheld": true}, true).event("b", nil, true).complete(), func(v *Verifier) { v.RequireEncryption = true }, 2, ErrPlaintext},
		"for another recipient":                {headed(object{"encryption": encryptionOf(key, key, partnerKey)}), nil, 0, ErrDecryption},
		"wrong commitment":                     {headed(object{"encryption": encryptionOf(key, otherKey, encryptionKey)}), nil, 0, ErrDecryption},
		"under another content key":            {newRogue(false, object{"encryption": encryptionOf(otherKey, otherKey, encryptionKey)}, true).encrypted("a", true).complete(), nil, 0, ErrDecryption},
	} {
		v := liveVerifier()
		if c.set != nil {
			c.set(v)
		}
		if got, err := drain(v, c.stream); len(got) != c.released || !errors.Is(err, c.want) {
			t.Errorf("%s: released %d with %v; want %d with %v", name, len(got), err, c.released, c.want)
		}
	}
}

func TestHeadIsNotReleasedBeforeASeal(t *testing.T) {
	r := liveVerifier().Stream(strings.NewReader(newRogue(false, nil, false).String()))
	if head, err := r.Head(); head != nil || !errors.Is(err, ErrTruncated) {
		t.Fatalf("got %v, %v", head, err)
	}
}

func TestNoMutationReleasesAnythingUnsealed(t *testing.T) {
	want := []string{"one", "two", "three", "four"}
	stream := newRogue(true, nil, false).event("one", nil, false).encrypted("two", true).
		event("three", object{"event": "t"}, true).encrypted("four", false).complete()
	random, v := rand.New(rand.NewPCG(5, 6)), liveVerifier()
	v.Decrypter = encryptionKey
	for range 1500 {
		mutated, at := []byte(stream), random.IntN(len(stream))
		switch random.IntN(4) {
		case 0:
			mutated[at] ^= 1 << random.IntN(8)
		case 1:
			mutated = slices.Delete(mutated, at, min(at+1+random.IntN(300), len(mutated)))
		case 2:
			mutated = slices.Insert(mutated, at, mutated[random.IntN(at+1):at]...)
		case 3:
			mutated = mutated[:at]
		}
		got, err := drain(v, string(mutated))
		_, classed := errors.AsType[Class](err)
		if len(got) > len(want) || !slices.Equal(got, want[:len(got)]) || !classed && len(got) < len(want) {
			t.Fatalf("released %q with %v from\n%s", got, err, mutated)
		}
	}
}
