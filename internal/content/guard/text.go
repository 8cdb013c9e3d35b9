package guard

import "context"

// MaskNumbers masks the card, ID and mobile numbers in a short text, as the default rule does in account data.
// It reports false if the text cannot be inspected.
func MaskNumbers(text string) (string, bool) {
	in := inspector{dialect: Plain, binary: verdict{Block, binaryRule}, work: budget{ctx: context.Background()}}
	for kind := range in.detector.verdicts {
		in.detector.verdicts[kind] = verdict{Mask, defaultRule}
	}
	payload, found := []byte(text), new(findings)
	defer found.free()
	in.work.grant(payload)
	in.inspect(payload, found)
	if found.raise(in.work.refusal); found.action >= Withhold {
		return "", false
	}
	return string(applyEdits(payload, found.edits)), true
}
