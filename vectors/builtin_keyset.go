package vectors

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/bankkeys"
	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

func followKeySet(in format.Input) (got format.Answer, err error) {
	trust := must(bankkeys.Load(trusted(in.BankKeys), ""))
	follow := func(set format.Input) (*bankkeys.Trust, error) {
		answer := bankkeys.Answer{Authority: in.Authority, AppID: in.AppID, RequestDigest: envelope.Digest(unhex(in.RequestDigest)), Response: *whole(set)}
		return trust.Follow(&answer, time.UnixMilli(set.Now))
	}
	if in.Earlier != nil {
		trust = must(follow(*in.Earlier))
	}
	if trust, err = follow(in); err != nil {
		if _, classed := errors.AsType[envelope.Class](err); !classed {
			err = fmt.Errorf("%w: %w", errRefused, err)
		}
		return got, err
	}
	for _, k := range trust.Keys() {
		if k.Covers(time.UnixMilli(in.Then)) {
			got.KeyIDs = append(got.KeyIDs, k.Key.ID().String())
		}
	}
	slices.Sort(got.KeyIDs)
	return got, nil
}
