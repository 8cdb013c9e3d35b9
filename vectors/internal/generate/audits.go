package main

import (
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

const auditChain = "0123456789abcdef"

// An auditLog says how a log departs from the usual: a header, three entries and their checkpoint.
type auditLog struct {
	origin    edit // of h(0)
	leaf      edit // of what is hashed to make it
	seal      seal
	sealEntry bool // an entry seals the first two, and there is no checkpoint
	lines     func([]string) []string
	wire      edit
	keys      []format.Key
}

func (a auditLog) passes() vector {
	h, seq := a.origin.apply(hash("QIFENG-AUDIT-START-v1\n"+auditChain)), 0
	steps := pairs{{"h(0)", toHex(h)}}
	mark := func(more string) string {
		return fmt.Sprintf(`{"format":"qifeng-audit-v1","chain":"%s","seq":%d,"hash":"%s"%s}`+"\n", auditChain, seq, toHex(h), more)
	}
	entry := func(members string) string {
		seq++
		hashed := fmt.Sprintf(`"seq":%d,"time":"2023-11-14T22:13:20.000Z",%s}`, seq, members)
		h = hash("QIFENG-AUDIT-ENTRY-v1\n" + h + hashed)
		steps = append(steps, [2]string{fmt.Sprintf("h(%d)", seq), toHex(h)})
		return `{"hash":"` + toHex(h) + `",` + hashed + "\n"
	}
	var sealedThrough int
	sealMember := func() string {
		leaf := hash(a.leaf.apply(fmt.Sprintf("QIFENG-AUDIT-SEAL-v1\n%s %d %s", auditChain, seq, toHex(h))))
		record, more := a.seal.over(leaf)
		steps, sealedThrough = append(append(steps, [2]string{fmt.Sprintf("leaf(%d)", seq), toHex(leaf)}), more...), seq
		return `,"seal":` + record
	}

	lines := []string{mark(""), entry(`"kind":"start","gateway":"g1"`), entry(`"kind":"stop"`)}
	if a.sealEntry {
		lines = append(lines, entry(`"kind":"seal","through":2`+sealMember()), entry(`"kind":"start","gateway":"g1"`))
	} else {
		lines = append(lines, entry(`"kind":"start","gateway":"g1"`), mark(sealMember()))
	}
	if a.lines != nil {
		lines = a.lines(lines)
	}
	in := input{BankKeys: a.keys, Body: []byte(a.wire.apply(strings.Join(lines, "")))}
	if a.keys == nil {
		in.BankKeys = bankKey.valid(0, 0)
	}
	return newVector("audit", in, answer{Seq: uint64(sealedThrough)}, steps)
}

func (a auditLog) fails() vector { return refused(a.passes(), "refused") }

func (s *set) audits() {
	s.group("audit", "is sealed with the same record, over hashes of a domain that no answer uses")
	s.add("An export with its checkpoint", auditLog{}.passes())
	s.add("A seal entry covers nothing after it", auditLog{sealEntry: true}.passes())
	s.add("A seal in a tree with answers", auditLog{seal: seal{index: 4, size: 7}}.passes())
	s.add("A key that has since expired", auditLog{keys: bankKey.valid(0, year2024)}.passes())

	s.add("A key that was not yet valid", auditLog{keys: bankKey.valid(year2024, 0)}.fails())
	s.add("A stranger's seal", auditLog{seal: seal{key: strangerKey}}.fails())
	s.add("A bad signature in a checkpoint", auditLog{seal: seal{signing: signing{edit: flip(0)}}}.fails())
	s.add("A bad signature in a seal entry", auditLog{sealEntry: true, seal: seal{signing: signing{edit: flip(0)}}}.fails())
	s.add("A seal of another chain", auditLog{leaf: replaceAll(auditChain, "fedcba9876543210")}.fails())
	s.add("A seal of another position", auditLog{leaf: replaceAll(" 3 ", " 2 ")}.fails())
	s.add("A seal under an answer's domain", auditLog{leaf: replaceAll("QIFENG-AUDIT-SEAL", "BANK-BODY")}.fails())
	s.add("A sealed chain from another origin", auditLog{origin: flip(0)}.fails())
	s.add("A changed entry", auditLog{wire: replace("g1", "g2")}.fails())
	s.add("An entry with a space added", auditLog{wire: replace(`"kind":`, "$0 ")}.fails())
	s.add("A dropped entry", auditLog{lines: order(0, 1, 3, 4)}.fails())
	s.add("A dropped last entry", auditLog{lines: order(0, 1, 2, 4)}.fails())
	s.add("Swapped entries", auditLog{lines: order(0, 2, 1, 3, 4)}.fails())
	s.add("No header", auditLog{lines: order(1, 2, 3, 4)}.fails())
	s.add("CRLF", auditLog{wire: replaceAll("\n", "\r\n")}.fails())
}
