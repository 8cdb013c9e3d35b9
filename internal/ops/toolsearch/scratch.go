package toolsearch

import (
	"bytes"
	"context"
	"sync"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// scratch reads a ledger's records, if there is a ledger, and keeps what is written to itself.
type scratch struct {
	ledger.Records
	written sync.Map
	writing sync.Mutex
}

func (s *scratch) Record(ctx context.Context, name string) (ledger.Record, error) {
	if record, written := s.written.Load(name); written {
		return record.(ledger.Record), nil
	} else if s.Records == nil {
		return ledger.Record{}, nil
	}
	return s.Records.Record(ctx, name)
}

func (s *scratch) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if standing, err := s.Record(ctx, name); err != nil || !bytes.Equal(standing.Value, old) {
		return standing.Value, err
	}
	s.written.Store(name, next)
	return next.Value, nil
}
