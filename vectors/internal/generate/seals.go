package main

import (
	"fmt"
	"slices"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

func sealed(s seal) response { return response{seal: s} }

func trusting(keys ...[]format.Key) head {
	return head{verifier: func(in *input) { in.BankKeys = slices.Concat(keys...) }}
}

func (s *set) seals() {
	s.trees()

	s.group("seal-statement", "A seal proves that the bank signed one 32-byte **chain hash**", "`chain_hash` | Hex", "Base64 signature of the statement",
		"Unix milliseconds, by the gateway's clock", `statement = "BANK-SEAL-v1`, "A verifier requires `chain_hash` to equal its own computation")
	s.add("A genuine seal of another chain hash", sealed(seal{chainHash: flip(0)}).fails("broken_chain"))
	s.add("A seal that is right but for its chain_hash", sealed(seal{members: object{"chain_hash": toHex(hash(""))}}).fails("broken_chain"))
	s.add("A changed signed_at", sealed(seal{members: object{"signed_at": signedAt + 1}}).fails("bad_seal"))
	s.add("A changed size that the path still fits", sealed(seal{size: 4, members: object{"size": 3}}).fails("bad_seal"))
	s.add("A statement without its domain", sealed(seal{statement: replace(`^.*\n`, "")}).fails("bad_seal"))
	s.add("A statement with a last line feed", sealed(seal{statement: suffix("\n")}).fails("bad_seal"))
	for _, name := range []string{"chain_hash", "index", "key_id", "path", "signature", "signed_at", "size"} {
		s.add("A seal without "+name, sealed(seal{members: object{name: nil}}).fails("malformed"))
	}

	s.group("seal-signature", "Hash | SM3", "Z always from the user ID `1234567812345678`", "each left-padded to 32 bytes and in [1, n−1]", "Never DER")
	for _, how := range goodSignatures {
		s.add("A signature with "+how.what, sealed(seal{signing: how.signing}).passes())
	}
	for _, how := range falseSignatures {
		s.add("A signature with "+how.what, sealed(seal{signing: how.signing}).fails("bad_seal"))
	}
	for _, how := range malformedSignatures {
		s.add("A signature with "+how.what, sealed(seal{signing: how.signing}).fails("malformed"))
	}

	s.group("seal-key", "Key ID of the bank's signing key; it may change within a stream", "under a bank key that it already trusts: valid now on a live connection")
	both := trusting(bankKey.valid(0, 0), nextBankKey.valid(0, 0))
	for _, odd := range oddKeys[:2] {
		s.add("A bank key with "+odd.what, response{head: trusting(odd.valid(0, 0)), seal: seal{key: odd.key}}.passes())
	}
	rotated := second(frame{data: "two", seal: seal{key: nextBankKey}})
	s.add("The key changes within a stream", stream{head: both, events: rotated}.passes())
	s.add("The key changes to an unknown one", stream{events: rotated}.fails(1, "untrusted_key"))
	s.add("A stranger's key", sealed(seal{key: strangerKey}).fails("untrusted_key"))
	s.add("A stranger's signature under the bank's key_id", sealed(seal{
		key: strangerKey, statement: replaceAll(strangerKey.id(), bankKey.id()), members: object{"key_id": bankKey.id()},
	}).fails("bad_seal"))
	s.add("One trusted key signs under another's key_id", response{head: both, seal: seal{
		statement: replaceAll(bankKey.id(), nextBankKey.id()), members: object{"key_id": nextBankKey.id()},
	}}.fails("bad_seal"))
	s.add("A key that is valid now but was not at signed_at", response{head: trusting(bankKey.valid(year2024, year2200))}.passes())
	s.add("A key that was valid at signed_at but has expired", response{head: trusting(bankKey.valid(0, year2024))}.fails("untrusted_key"))
	s.add("A key that is not yet valid", response{head: trusting(bankKey.valid(year2200, 0))}.fails("untrusted_key"))

	s.sharedSignatures()
}

func (s *set) trees() {
	s.group("seal-tree", "The tree is that of RFC 9162 section 2.1 with SM3", "Leaves in the tree, 1 to 4,096")
	for _, size := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 33} {
		leaves := neighbours(size)
		in, expect := input{KeyID: bankKey.id(), Now: signedAt}, answer{Statement: statement(bankKey.id(), treeHash(leaves), signedAt, size)}
		var steps pairs
		for i, leaf := range leaves {
			in.ChainHashes, expect.Paths = append(in.ChainHashes, toHex(leaf)), append(expect.Paths, toBase64(treePath(i, leaves)))
			steps = append(steps, [2]string{fmt.Sprint("leaf ", i), toHex(hash("\x00" + leaf))})
		}
		s.add(fmt.Sprint("Build a tree of ", size), newVector("tree", in, expect, steps))
	}
	for _, at := range [][2]int{{0, 2}, {1, 2}, {1, 3}, {2, 3}, {4, 5}, {4, 6}, {5, 6}, {3, 7}, {6, 7}, {8, 11}, {12, 13}, {999, 1000}, {2048, 2049}, {4094, 4095}, {0, 4096}, {4095, 4096}} {
		s.add(fmt.Sprintf("Leaf %d of %d", at[0], at[1]), sealed(seal{index: at[0], size: at[1]}).passes())
	}
	s.add("A signed tree of 4,097", sealed(seal{size: 4097}).fails("malformed"))
	s.add("A signed tree of none", sealed(seal{statement: replaceAll(`"size":1`, `"size":0`), members: object{"size": 0}}).fails("malformed"))
	s.add("A root that is the chain hash itself", sealed(seal{root: func(l []string) string { return l[0] }}).fails("bad_seal"))
	s.add("A node without its prefix", sealed(seal{size: 2, root: func(l []string) string { return hash(treeHash(l[:1]) + treeHash(l[1:])) }}).fails("bad_seal"))

	s.group("seal-path", "The leaf's position, from 0", "Base64 of the inclusion path's hashes joined, leaf end first", "a path that is too long or too short fails")
	extra := fixed("extra", 32)
	s.add("A changed path", sealed(seal{size: 5, path: flip(40)}).fails("bad_seal"))
	s.add("A path with the root end first", sealed(seal{size: 4, path: func(p string) string { return p[32:] + p[:32] }}).fails("bad_seal"))
	s.add("A path with a spare hash", sealed(seal{size: 4, path: suffix(extra)}).fails("bad_seal"))
	s.add("A path in a tree of one", sealed(seal{path: suffix(extra)}).fails("bad_seal"))
	s.add("A path with a spare byte", sealed(seal{size: 4, path: suffix("\x00")}).fails("bad_seal", "malformed"))
	s.add("A path too short, whose end is signed", sealed(seal{size: 4, path: shorten(32), root: func(l []string) string { return treeHash(l[:2]) }}).fails("bad_seal"))
	s.add("A path too long, whose end is signed", sealed(seal{size: 4, statement: replaceAll(`"size":4`, `"size":2`), members: object{"size": 2}}).fails("bad_seal"))
	s.add("The neighbour's index", sealed(seal{size: 4, members: object{"index": 1}}).fails("bad_seal"))
	s.add("An index equal to the size", sealed(seal{members: object{"index": 1}}).fails("bad_seal", "malformed"))
	s.add("An index that is right in its low 32 bits", sealed(seal{size: 4, members: object{"index": int64(1) << 32}}).fails("bad_seal", "malformed"))
}

// sharedSignatures puts two frames of a stream in one tree, so that a verifier meets their signature twice.
func (s *set) sharedSignatures() {
	s.group("seal-seen", "For a (statement, signature) pair that it has seen, it may skip the SM2 arithmetic and nothing else")
	shared := func(later seal) stream {
		later.index, later.leaves = 1, neighbours(2)
		st := stream{events: []frame{{data: "one", seal: seal{leaves: later.leaves}}, {data: "two", seal: later}}}
		st.build() // puts both chain hashes among the leaves
		return st
	}
	s.add("Two frames in one tree", shared(seal{}).passes())
	s.add("A known signature with another path", shared(seal{path: flip(0)}).fails(1, "bad_seal"))
	s.add("A known signature with another index", shared(seal{members: object{"index": 0}}).fails(1, "bad_seal"))
	s.add("A known signature with another signed_at", shared(seal{members: object{"signed_at": signedAt + 1}}).fails(1, "bad_seal"))
	s.add("A known statement with another signature", shared(seal{signing: signing{edit: flip(5)}}).fails(1, "bad_seal"))
}
