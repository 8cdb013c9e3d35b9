package envelope

import (
	"crypto/elliptic"
	"errors"
	"math/bits"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// rfcTree is the recursive definition in RFC 9162 section 2.1.
func rfcTree(leaves []Digest, index int) (root Digest, path []byte) {
	if len(leaves) == 1 {
		return sum(append([]byte{0}, leaves[0][:]...)), nil
	}
	split := 1 << (bits.Len(uint(len(leaves)-1)) - 1)
	left, leftPath := rfcTree(leaves[:split], index)
	right, rightPath := rfcTree(leaves[split:], index-split)
	root = sum(slices.Concat([]byte{1}, left[:], right[:]))
	if index < split {
		return root, append(leftPath, right[:]...)
	}
	return root, append(rightPath, left[:]...)
}

func TestTreesMatchTheRFC(t *testing.T) {
	var tree Tree
	var leaves []Digest
	for size := 1; size <= MaxLeaves; size++ {
		leaves = append(leaves, Digest{byte(size), byte(size >> 8)})
		if size > 33 && size < MaxLeaves-1 {
			continue
		}
		tree.Build(leaves, KeyID{}, time.Now())
		for index := size - 1; index >= 0; index -= 1 + size/34*10 {
			s := must(parseSeal(tree.AppendSeal(nil, index, Signature{}), nil))
			wantRoot, wantPath := rfcTree(leaves, index)
			if s.findRoot(); !s.fits || s.root != wantRoot || tree.statement.root != wantRoot || !slices.Equal(s.path, wantPath) {
				t.Fatalf("leaf %d of %d differs", index, size)
			}
		}
	}
}

func TestChangedSealsFailEvenAfterTheRootWasSeen(t *testing.T) {
	v, chainHash := liveVerifier(), Digest{7}
	good := sealOf(chainHash)
	for name, c := range map[string]struct {
		change func(*seal)
		want   error
	}{
		"unchanged":     {func(*seal) {}, nil},
		"chain hash":    {func(s *seal) { s.chainHash[0]++ }, ErrBrokenChain},
		"index":         {func(s *seal) { s.index = 0 }, ErrBadSeal},
		"index outside": {func(s *seal) { s.index = 5 }, ErrBadSeal},
		"size":          {func(s *seal) { s.size = 4 }, ErrBadSeal},
		"size zero":     {func(s *seal) { s.size = 0 }, ErrMalformed},
		"size too big":  {func(s *seal) { s.size = MaxLeaves + 1 }, ErrMalformed},
		"short path":    {func(s *seal) { s.path = s.path[:32] }, ErrBadSeal},
		"long path":     {func(s *seal) { s.path = append(s.path, 0) }, ErrBadSeal},
		"time":          {func(s *seal) { s.signedAt++ }, ErrBadSeal},
		"signature":     {func(s *seal) { s.signature[63]++ }, ErrBadSeal},
		"key":           {func(s *seal) { s.keyID[0]++ }, ErrUntrustedKey},
	} {
		s := must(parseSeal(good, nil))
		c.change(&s)
		if err := v.checkSeal(good, chainHash); err != nil {
			t.Fatal(err)
		}
		if err := v.checkSeal(s.append(nil), chainHash); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestKeyValidityIsNowWhenLiveAndThenInEvidence(t *testing.T) {
	var tree Tree
	lastYear := time.Now().AddDate(-1, 0, 0)
	record := tree.AppendSeal(nil, 0, must(Sign(bankKey, tree.Build([]Digest{{}}, public(bankKey).ID(), lastYear))))
	retired, current := Validity{NotAfter: lastYear.Add(time.Hour)}, Validity{NotBefore: lastYear.Add(time.Hour)}
	for _, c := range []struct {
		validity Validity
		evidence bool
		want     error
	}{{retired, true, nil}, {retired, false, ErrUntrustedKey}, {current, true, ErrUntrustedKey}, {current, false, nil}} {
		v := Verifier{Keys: NewKeyring(TrustedKey{public(bankKey), c.validity}), Evidence: c.evidence}
		if err := v.checkSeal(record, Digest{}); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

// A watchedCurve reports the start of a verification, when gmsm asks for its parameters.
type watchedCurve struct {
	elliptic.Curve
	onUse func()
}

func (c *watchedCurve) Params() *elliptic.CurveParams {
	c.onUse()
	return c.Curve.Params()
}

func TestStreamsThatAskAtOnceShareOneVerification(t *testing.T) {
	const count = 20
	var verifications atomic.Int64
	var arriving sync.WaitGroup
	arriving.Add(count)
	record, key := sealOf(Digest{7}), public(namedKey("bank-sign"))
	curve := key.point.Curve
	key.point.Curve = &watchedCurve{curve, func() {
		verifications.Add(1)
		arriving.Wait()         // not synctest, whose clock stands still while the others wait for a mutex
		key.point.Curve = curve // gmsm goes on only with its own
	}}
	v := Verifier{Keys: NewLiveKeyring(func(KeyID) []TrustedKey {
		arriving.Done()
		return []TrustedKey{{Key: key}}
	})}
	var streams sync.WaitGroup
	for range count {
		streams.Go(func() {
			if err := v.checkSeal(record, Digest{7}); err != nil {
				t.Error(err)
			}
		})
	}
	if streams.Wait(); verifications.Load() != 1 {
		t.Errorf("%d verifications", verifications.Load())
	}
}

func BenchmarkTree(b *testing.B) {
	for _, size := range []int{1, 16, 1024} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			var tree Tree
			leaves, now := make([]Digest, size), time.Now()
			for b.Loop() {
				tree.Build(leaves, KeyID{}, now)
			}
		})
	}
}
