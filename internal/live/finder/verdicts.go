package finder

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"math/big"

	"github.com/emmansun/gmsm/sm3"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// A question asks the policy about the names at some places in a list.
type question struct {
	access.Asker
	names  []string
	places []int
}

// put sets the refusal of each name that the policy denies.
func (q question) put(ctx context.Context, pdp policy.PDP, refusals []*call.Fault) error {
	needs := make([][]access.Need, len(q.places))
	for n, i := range q.places {
		needs[n] = access.ToUse(q.Operation, q.names[i])
	}
	denials, err := q.Decide(ctx, pdp, needs...)
	for n, denial := range denials {
		if denial != nil {
			fault := *faultPolicy
			fault.Cause, refusals[q.places[n]] = denial, &fault
		}
	}
	return err
}

// keptVerdicts each take under a kilobyte.
const keptVerdicts = 8192

// Verdicts remember what one embedded policy said of a caller's tools. It would say the same again, having nothing
// but the question to go by. A policy server may not, so it is asked each time.
type Verdicts struct {
	seed   maphash.Seed
	denied *lru.Cache[asked, *big.Int] // a bit for each name
}

// asked stands for a question. Its names are the bank's, so no caller can look for a collision.
type asked struct {
	by    [sm3.Size]byte
	names uint64
}

// NewVerdicts returns nil for a policy whose answers may not be kept.
func NewVerdicts(pdp policy.PDP) *Verdicts {
	if _, embedded := pdp.(policy.Estimator); !embedded {
		return nil
	}
	denied, _ := lru.New[asked, *big.Int](keptVerdicts) // which fails only for a size below 1
	return &Verdicts{maphash.MakeSeed(), denied}
}

func (v *Verdicts) ask(ctx context.Context, pdp policy.PDP, q question, refusals []*call.Fault) error {
	if v == nil {
		return q.put(ctx, pdp, refusals)
	}
	key := v.keyOf(q)
	denied, known := v.denied.Get(key)
	if !known {
		if err := q.put(ctx, pdp, refusals); err != nil {
			return err
		}
		denied = new(big.Int)
		for n, i := range q.places {
			if refusals[i] != nil {
				denied.SetBit(denied, n, 1)
			}
		}
		v.denied.Add(key, denied)
	}
	for n, i := range q.places {
		if denied.Bit(n) == 1 {
			refusals[i] = faultPolicy
		}
	}
	return nil
}

func (v *Verdicts) keyOf(q question) asked {
	var names maphash.Hash
	names.SetSeed(v.seed)
	for _, i := range q.places {
		maphash.WriteComparable(&names, q.names[i])
	}
	by, _ := json.Marshal(q.Asker) // plain values
	return asked{sm3.Sum(by), names.Sum64()}
}
