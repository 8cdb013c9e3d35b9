package bench

import (
	"fmt"
	"log/slog"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// HSMDevices are devices that hold the same key.
type HSMDevices struct {
	Key     *envelope.PublicKey
	Options hsmpool.PoolOptions
	// Count is how many there are. Sizing may ask for up to Most, if that is more, as simulated ones can be added.
	Count, Most int
	// Members returns the first n, for a new pool. HSM sets their Sessions.
	Members func(n int) ([]hsmpool.Member, error)
}

// A setting is what a load runs on. Sessions are those of each gateway on each device.
// With no devices, signatures take no time, which shows what the host can do.
type setting struct {
	Devices  int `json:"devices"`
	Sessions int `json:"sessions"`
	Batch    int `json:"batch"`
}

func (s setting) String() string {
	if s.Devices == 0 {
		return fmt.Sprintf("no device, batch %d", s.Batch)
	}
	return fmt.Sprintf("%s, %s, batch %d", counted(s.Devices, "device"), counted(s.Sessions, "session"), s.Batch)
}

// open returns one gateway's signer. Its first device is behind the cable, if there is one.
func (r *hsmRun) open(s setting, cable *cable) (hsmpool.Signer, func(), error) {
	if s.Devices == 0 {
		return instantSigner{}, func() {}, nil
	} else if r.Devices == nil {
		return r.Open(s.Sessions)
	}
	members, err := r.Devices.Members(s.Devices)
	if err != nil {
		return nil, nil, err
	}
	for i := range members {
		members[i].Sessions = s.Sessions
	}
	options := r.Devices.Options
	if cable != nil {
		cable.attach(&members[0])
		options.Logger = slog.New(slog.DiscardHandler) // its alarms would be false
	}
	pool, err := hsmpool.OpenPool(r.Devices.Key, options, members...)
	if err != nil {
		return nil, nil, err
	}
	return pool, pool.Close, nil
}

type instantSigner struct{}

func (instantSigner) Key() *envelope.PublicKey                { return new(envelope.PublicKey) }
func (instantSigner) Ready() error                            { return nil }
func (instantSigner) Sign([]byte) (envelope.Signature, error) { return envelope.Signature{}, nil }
