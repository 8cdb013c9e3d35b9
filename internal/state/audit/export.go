package audit

import (
	"bufio"
	"errors"
	"io"
)

var (
	errNothingSealed = errors.New("no entry has been sealed yet")
	errChanged       = errors.New("the log changed while it was exported; try again")
)

// Checkpoint verifies the log, and writes the last sealed position of each chain.
func (s Source) Checkpoint(w io.Writer) (*Report, error) {
	report, sealed, err := s.sealedChains()
	for i := 0; err == nil && i < len(sealed); i++ {
		_, err = w.Write(sealed[i].checkpoint.line())
	}
	return report, err
}

// Export verifies the log, and writes all that is sealed: for each chain a
// header, its entries and its checkpoint.
func (s Source) Export(w io.Writer) (*Report, error) {
	report, sealed, err := s.sealedChains()
	if err != nil {
		return nil, err
	}
	out := bufio.NewWriter(w)
	for _, chain := range sealed {
		_, _ = out.Write(mark{position: chain.start}.line()) // Flush reports it
		at := chain.start
		for _, path := range chain.files {
			if at, err = copyEntries(out, path, at, chain.Sealed); err != nil {
				return nil, err
			}
		}
		if at != chain.checkpoint.position { // so what was copied is what was verified
			return nil, errChanged
		}
		_, _ = out.Write(chain.checkpoint.line())
	}
	return report, out.Flush()
}

func (s Source) sealedChains() (report *Report, sealed []*Chain, err error) {
	if report, err = s.Verify(nil); err != nil {
		return nil, nil, err
	} else if err := report.Err(); err != nil {
		return nil, nil, err
	}
	for _, chain := range report.Chains {
		if chain.Sealed > 0 {
			sealed = append(sealed, chain)
		}
	}
	if sealed == nil {
		return nil, nil, errNothingSealed
	}
	return report, sealed, nil
}

// copyEntries copies those of a file's entries that continue a chain, up to the last.
func copyEntries(out *bufio.Writer, path string, at position, last uint64) (position, error) {
	_, err := eachLine(path, func(line []byte) error {
		stated, hashed, isEntry := splitEntry(line)
		if next := at.next(hashed); isEntry && next.hash == stated && at.seq < last {
			at = next
			_, _ = out.Write(line)
			return out.WriteByte('\n')
		}
		return nil
	})
	return at, err
}
