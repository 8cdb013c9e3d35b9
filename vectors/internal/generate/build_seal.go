package main

import (
	"cmp"
	"math/bits"
	"strconv"
)

const (
	signedAt = 1_700_000_000_123 // in 2023
	year2024 = 1_704_067_200_000
	year2200 = 7_258_118_400_000
)

// split is the largest power of two below n.
func split(n int) int { return 1 << (bits.Len(uint(n-1)) - 1) }

// treeHash and treePath are MTH and PATH of RFC 9162.
func treeHash(leaves []string) string {
	if len(leaves) == 1 {
		return hash("\x00" + leaves[0])
	}
	k := split(len(leaves))
	return hash("\x01" + treeHash(leaves[:k]) + treeHash(leaves[k:]))
}

func treePath(index int, leaves []string) string {
	if len(leaves) == 1 {
		return ""
	}
	k := split(len(leaves))
	if index < k {
		return treePath(index, leaves[:k]) + treeHash(leaves[k:])
	}
	return treePath(index-k, leaves[k:]) + treeHash(leaves[:k])
}

// neighbours are the chain hashes of other answers.
func neighbours(size int) []string {
	leaves := make([]string, size)
	for i := range leaves {
		leaves[i] = fixed("leaf "+strconv.Itoa(i), 32)
	}
	return leaves
}

func statement(keyID, root string, at int64, size int) string {
	return "BANK-SEAL-v1\n" + object{"key_id": keyID, "root": toHex(root), "signed_at": at, "size": size}.canonical()
}

// A seal says how to seal a chain hash. The zero value gives the bank's own seal, in a tree of one.
type seal struct {
	key         *key
	index, size int
	leaves      []string // in place of neighbours
	signing     signing
	chainHash   edit // before the tree is built
	root        func(leaves []string) string
	statement   edit
	path        edit
	members     object // set after signing
	record      edit
}

func (s seal) over(chainHash string) (record string, steps pairs) {
	k, leaves := cmp.Or(s.key, bankKey), s.leaves
	if leaves == nil {
		leaves = neighbours(max(s.size, 1))
	}
	leaves[s.index] = s.chainHash.apply(chainHash)
	root := treeHash(leaves)
	if s.root != nil {
		root = s.root(leaves)
	}
	signed := s.statement.apply(statement(k.id(), root, signedAt, len(leaves)))
	signature, signingSteps := s.signing.sign(k, signed)
	record = s.record.apply(object{
		"chain_hash": toHex(leaves[s.index]),
		"index":      s.index,
		"key_id":     k.id(),
		"path":       toBase64(s.path.apply(treePath(s.index, leaves))),
		"signature":  toBase64(signature),
		"signed_at":  signedAt,
		"size":       len(leaves),
	}.with(s.members).canonical())
	steps = pairs{{"leaf", toHex(hash("\x00" + chainHash))}, {"root", toHex(root)}, {"statement", signed}}
	return record, append(steps, signingSteps...)
}
