package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// HSMOptions choose what HSM measures.
type HSMOptions struct {
	// Device describes what is measured, for the report.
	Device    string
	Simulated bool
	// Open returns the device as a signer with that many sessions.
	Open func(sessions int) (signer hsmpool.Signer, closeSigner func(), err error)

	Sessions, Batches []int
	Duration          time.Duration
	// Rate, if not zero, is the seals a second to ask for, however the device keeps up.
	Rate int
	// TargetRate and TargetP99, if set, ask how many devices and sessions would
	// carry that many seals a second within that latency.
	TargetRate int
	TargetP99  time.Duration
	// Progress, if not nil, gets a line for each measurement.
	Progress io.Writer
}

// HSM measures one device at each number of sessions and each batch size.
func HSM(ctx context.Context, options HSMOptions) (*Report, error) {
	goal := target{options.TargetRate, float64(options.TargetP99) / float64(time.Millisecond)}
	switch {
	case len(options.Sessions) == 0 || slices.Min(options.Sessions) < 1:
		return nil, errors.New("each number of sessions must be at least 1")
	case len(options.Batches) == 0 || slices.Min(options.Batches) < 1 || slices.Max(options.Batches) > envelope.MaxLeaves:
		return nil, fmt.Errorf("each batch size must be from 1 to %d", envelope.MaxLeaves)
	case options.Duration <= 0 || options.Rate < 0:
		return nil, errors.New("the duration and the rate must be positive")
	case goal != target{} && (goal.Rate < 1 || goal.P99 <= 0):
		return nil, errors.New("a target needs a positive rate and p99")
	}
	report := &hsmReport{
		Device: options.Device, Simulated: options.Simulated, Machine: describeMachine(),
		Seconds: options.Duration.Seconds(), Rate: options.Rate,
	}
	total := len(options.Sessions) * len(options.Batches)
	for _, sessions := range options.Sessions {
		for _, batch := range options.Batches {
			result, err := options.measure(ctx, fmt.Sprintf("%d/%d", len(report.Results)+1, total), sessions, batch, options.Rate)
			if err != nil {
				return nil, err
			}
			report.Results = append(report.Results, result)
		}
	}
	if goal.Rate > 0 {
		var err error
		report.Sizing, err = size(goal, options.Sessions, func(sessions, rate int) (hsmResult, error) {
			return options.measure(ctx, "sizing", sessions, slices.Max(options.Batches), rate)
		})
		if err != nil {
			return nil, err
		}
	}
	return render(report, report.writeHTML)
}

func (o *HSMOptions) measure(ctx context.Context, step string, sessions, batch, rate int) (hsmResult, error) {
	signer, closeSigner, err := o.Open(sessions)
	if err != nil {
		return hsmResult{}, err
	}
	defer closeSigner()
	result, err := loadSigner(ctx, signer, hsmpool.Options{InFlight: sessions, BatchSize: batch}, rate, o.Duration)
	if err != nil {
		return result, err
	}
	result.Simulated = o.Simulated
	tell(o.Progress, "[%s] %s%d sessions, batch %d: %.0f seals/s, p99 %.1f ms",
		step, simulatedPrefix(o.Simulated), sessions, batch, result.SealsPerSecond, result.P99)
	return result, nil
}

func simulatedPrefix(simulated bool) string {
	if simulated {
		return "SIMULATED: "
	}
	return ""
}
