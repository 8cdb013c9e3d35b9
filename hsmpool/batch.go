package hsmpool

import (
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

type request struct {
	chainHash envelope.Digest
	done      func(seal []byte, err error)
}

// A ring is a first-in, first-out queue of fixed size.
type ring struct {
	slots      []request
	first, len int
}

func (r *ring) push(req request) bool {
	if r.len == len(r.slots) {
		return false
	}
	r.slots[(r.first+r.len)%len(r.slots)] = req
	r.len++
	return true
}

func (r *ring) pop() request {
	req := r.slots[r.first]
	r.slots[r.first] = request{}
	r.first = (r.first + 1) % len(r.slots)
	if r.len--; r.len == 0 {
		r.first = 0 // a queue that keeps up stays in a few cache lines
	}
	return req
}

// A batch is the seals under one signature. A worker uses one again and again.
type batch struct {
	chainHashes []envelope.Digest
	waiting     []func([]byte, error)
	schedule    *schedule
	tree        envelope.Tree
	record      []byte
	signingTook time.Duration // last time
}

func (b *batch) add(req request) {
	b.chainHashes, b.waiting = append(b.chainHashes, req.chainHash), append(b.waiting, req.done)
}

func (b *batch) sign() (envelope.Signature, error) {
	now := time.Now()
	signer, err := b.schedule.signer(now)
	if err != nil {
		return envelope.Signature{}, err
	}
	signature, err := signer.Sign(b.tree.Build(b.chainHashes, signer.Key().ID(), now))
	b.signingTook = time.Since(now)
	return signature, err
}

// answer gives every request its seal, or err if there is one.
func (b *batch) answer(signature envelope.Signature, err error) {
	for leaf, done := range b.waiting {
		if err != nil {
			done(nil, err)
			continue
		}
		b.record = b.tree.AppendSeal(b.record[:0], leaf, signature)
		done(b.record, nil)
	}
}

// reset empties the batch, and returns the size that it had.
func (b *batch) reset() int {
	size := len(b.waiting)
	clear(b.waiting)
	b.chainHashes, b.waiting = b.chainHashes[:0], b.waiting[:0]
	return size
}
