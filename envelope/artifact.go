package envelope

import (
	"encoding/base64"
	"strings"
	"time"
)

// An Artifact is what the bank seals of a formal result, once its task has completed.
type Artifact struct {
	// TaskID and ID are printable ASCII, and not empty.
	TaskID, ID string
	// Version counts from 1.
	Version uint64
	// ContentDigest is the SM3 of the content.
	ContentDigest Digest
}

func (a Artifact) record() []byte {
	return beginRecord(nil).
		text("artifact_id", []byte(a.ID)).
		hex("content_digest", a.ContentDigest[:]).
		text("task_id", []byte(a.TaskID)).
		number("version", a.Version).
		end()
}

// Hash is what goes into a seal in place of a chain hash.
func (a Artifact) Hash() Digest { return hash(domainArtifact, a.record()) }

// Sealed returns the text that travels with the content, given the seal record over Hash.
func (a Artifact) Sealed(seal []byte) string {
	return base64.StdEncoding.EncodeToString(a.record()) + "." + base64.StdEncoding.EncodeToString(seal)
}

// CheckArtifact verifies what Sealed has made, for the content with a digest. The key must have been valid when it signed.
// The caller must see to it that the task and the ID are those that it expects.
func (k *Keyring) CheckArtifact(sealed string, content Digest) (a Artifact, signedAt time.Time, err error) {
	first, second, _ := strings.Cut(sealed, ".")
	record, isRecord := decodeBase64(nil, []byte(first))
	seal, isSeal := decodeBase64(nil, []byte(second))
	if !isRecord || !isSeal {
		return a, signedAt, fail(ErrMalformed, "an artifact's seal is two records in base64, with a dot between them")
	}
	r := readRecord("artifact", record)
	a.ID = string(r.member("artifact_id").nonEmptyText())
	r.member("content_digest").hex(a.ContentDigest[:])
	a.TaskID = string(r.member("task_id").nonEmptyText())
	a.Version = r.member("version").number(1, maxNumber)
	if err = r.finish(); err == nil {
		signedAt, err = k.CheckSeal(seal, a.Hash())
	}
	if err == nil && a.ContentDigest != content {
		err = fail(ErrBrokenChain, "the content is not what the bank sealed")
	}
	if err != nil {
		return Artifact{}, time.Time{}, err
	}
	return a, signedAt, nil
}
