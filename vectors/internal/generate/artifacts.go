package main

const artifactContent = "date,amount\n2026-01-05,1200.50\n"

// An artifact says how one departs from the usual.
type artifact struct {
	content       edit // before it is sealed
	members       object
	record, label edit // before sealing
	seal          seal
	text, given   edit  // after it
	from, until   int64 // of the key
}

func (a artifact) passes() vector {
	content := a.content.apply(artifactContent)
	members := object{"artifact_id": "statement", "content_digest": toHex(hash(content)), "task_id": "task-1", "version": 2}.with(a.members)
	record := a.record.apply(members.canonical())
	h := hash(a.label.apply("BANK-ARTIFACT-v1\n") + record)
	sealed, steps := a.seal.over(h)
	in := input{BankKeys: bankKey.valid(a.from, a.until), Seal: a.text.apply(toBase64(record) + "." + toBase64(sealed)), Body: []byte(a.given.apply(content))}
	id, _ := members["artifact_id"].(string)
	return newVector("artifact", in, answer{TaskID: "task-1", ArtifactID: id, Version: 2}, append(pairs{{"record", record}, {"hash", toHex(h)}}, steps...))
}

func (a artifact) fails(class string) vector { return refused(a.passes(), class) }

func (s *set) artifacts() {
	s.group("artifact", "Its **artifact record** is a record", `hash = SM3("BANK-ARTIFACT-v1`, "but with a key that was valid at its `signed_at`", "It then compares `content_digest`")
	s.add("An ordinary artifact", artifact{}.passes())
	s.add("No content", artifact{content: becomes("")}.passes())
	s.add("An ID with a quote", artifact{members: object{"artifact_id": `a"b`}}.passes())
	s.add("A seal in a tree with answers", artifact{seal: seal{index: 4, size: 7}}.passes())
	s.add("A key that has since expired", artifact{until: year2024}.passes())

	other := func(members object) edit {
		return replace(`^[^.]*`, toBase64(object{"artifact_id": "statement", "content_digest": toHex(hash(artifactContent)), "task_id": "task-1", "version": 2}.with(members).canonical()))
	}
	s.add("Altered content", artifact{given: flip(0)}.fails("broken_chain"))
	s.add("Content that is cut", artifact{given: shorten(1)}.fails("broken_chain"))
	s.add("Another task", artifact{text: other(object{"task_id": "task-2"})}.fails("broken_chain"))
	s.add("Another ID", artifact{text: other(object{"artifact_id": "letter"})}.fails("broken_chain"))
	s.add("Another version", artifact{text: other(object{"version": 3})}.fails("broken_chain"))
	s.add("A seal under the domain of a body", artifact{label: replaceAll("ARTIFACT", "BODY")}.fails("broken_chain"))
	s.add("A bad signature", artifact{seal: seal{signing: signing{edit: flip(0)}}}.fails("bad_seal"))
	s.add("A stranger's seal", artifact{seal: seal{key: strangerKey}}.fails("untrusted_key"))
	s.add("A key that was not yet valid", artifact{from: year2024}.fails("untrusted_key"))
	s.add("Version zero", artifact{members: object{"version": 0}}.fails("malformed"))
	s.add("An empty ID", artifact{members: object{"artifact_id": ""}}.fails("malformed"))
	s.add("An unknown member", artifact{members: object{"state": "working"}}.fails("malformed"))
	s.add("A record with a space", artifact{record: replace(":", ": ")}.fails("malformed"))
	s.add("No seal", artifact{text: replace(`\..*`, "")}.fails("malformed"))
	s.add("A third part", artifact{text: suffix(".e30=")}.fails("malformed"))
}
