package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/ops/version"
)

// HSMOptions choose what HSM measures.
type HSMOptions struct {
	// Device describes what is measured, for the report.
	Device    string
	Simulated bool
	// Open returns one device as a signer with that many sessions.
	Open func(sessions int) (signer hsmpool.Signer, closeSigner func(), err error)
	// Devices, in place of Open, lets HSM use several, and take one away.
	Devices *HSMDevices
	// Gateways share the load and the devices, each with its own batcher and sessions. The default is 1.
	Gateways int

	Sessions, Batches []int
	Duration          time.Duration
	// Rate and Rates are seals a second to ask for, however the devices keep up. With none, the load saturates them.
	Rate  int
	Rates []int
	// TargetP99, if set, asks how many devices and sessions would carry TargetRate events
	// and TargetCalls calls a second within that latency.
	TargetRate, TargetCalls int
	TargetP99               time.Duration
	// Compare names a file with the JSON of an earlier run, to be shown beside this one.
	Compare string
	// Progress, if not nil, gets a line for each measurement.
	Progress io.Writer
}

const (
	mostGateways = 64
	mostRate     = 1_000_000_000
)

func (o *HSMOptions) check() error {
	switch {
	case (o.Open == nil) == (o.Devices == nil) || o.Devices != nil && o.Devices.Count < 1:
		return errors.New("either Open or at least one device is needed")
	case len(o.Sessions) == 0 || slices.Min(o.Sessions) < 1:
		return errors.New("each number of sessions must be at least 1")
	case len(o.Batches) == 0 || slices.Min(o.Batches) < 1 || slices.Max(o.Batches) > envelope.MaxLeaves:
		return fmt.Errorf("each batch size must be from 1 to %d", envelope.MaxLeaves)
	case o.Gateways < 1 || o.Gateways > mostGateways:
		return fmt.Errorf("the gateways must be from 1 to %d", mostGateways)
	case o.Duration <= 0:
		return errors.New("the duration must be positive")
	case slices.ContainsFunc(append([]int{o.TargetRate, o.TargetCalls}, o.Rates...), func(rate int) bool { return rate < 0 || rate > mostRate }):
		return fmt.Errorf("each rate must be positive, and at most %s", grouped(mostRate))
	case o.TargetP99 < 0 || (o.TargetP99 > 0) != (o.TargetRate+o.TargetCalls > 0):
		return errors.New("a target needs a positive p99, and a rate of events or of calls")
	}
	return nil
}

// An hsmRun is one call of HSM.
type hsmRun struct {
	HSMOptions
	ctx context.Context
	// count is the devices that were given, and atHand the most that can be had.
	count, atHand int
}

// HSM measures the devices at each number of sessions, batch size and rate. It then sizes
// them for the target, charts latency against load and, if there are several, takes one away.
func HSM(ctx context.Context, options HSMOptions) (*Report, error) {
	options.Gateways = cmp.Or(options.Gateways, 1)
	options.Rates = slices.DeleteFunc(distinct(append([]int{options.Rate}, options.Rates...)), func(rate int) bool { return rate == 0 })
	if err := options.check(); err != nil {
		return nil, err
	}
	run := &hsmRun{HSMOptions: options, ctx: ctx, count: 1, atHand: 1}
	if d := options.Devices; d != nil {
		run.count, run.atHand = d.Count, max(d.Count, d.Most)
	}
	report := &hsmReport{
		Device: run.Device, Simulated: run.Simulated, Devices: run.count, Gateways: run.Gateways, Rates: run.Rates,
		Machine: describeMachine(), Date: time.Now().Truncate(time.Second), Version: version.Name(), Seconds: run.Duration.Seconds(),
	}
	if len(run.Rates) == 1 {
		report.Rate = run.Rates[0]
	}
	for _, step := range []func(*hsmReport) error{run.readEarlier, run.sweep, run.size, run.trace, run.loseOne} {
		if err := step(report); err != nil {
			return nil, err
		}
	}
	rendered, err := render(report, report.writeHTML)
	if err == nil {
		rendered.Missed = report.missed()
	}
	return rendered, err
}

func distinct(values []int) []int { return slices.Compact(slices.Sorted(slices.Values(values))) }

func (r *hsmRun) sweep(report *hsmReport) error {
	rates := r.Rates
	if len(rates) == 0 {
		rates = []int{0}
	}
	for _, sessions := range r.Sessions {
		for _, batch := range r.Batches {
			for _, rate := range rates {
				step := fmt.Sprintf("%d/%d", len(report.Results)+1, len(r.Sessions)*len(r.Batches)*len(rates))
				result, err := r.measure(step, setting{r.count, sessions, batch}, rate)
				if err != nil {
					return err
				}
				report.Results = append(report.Results, result)
			}
			if len(r.Rates) > 0 {
				report.Curves = append(report.Curves, newCurve(report.Results[len(report.Results)-len(rates):]))
			}
		}
	}
	return nil
}

func (r *hsmRun) measure(step string, s setting, rate int) (hsmResult, error) {
	load, err := r.load(s, rate, nil)
	if err != nil {
		return hsmResult{}, err
	}
	load.next()
	err = sleep(r.ctx, r.Duration)
	result := load.finish()[0]
	if err == nil {
		r.tell(step, result)
	}
	return result, err
}

func (r *hsmRun) tell(step string, x hsmResult) {
	tell(r.Progress, "[%s] %s%s, %s: %s", step, simulatedPrefix(r.Simulated), x.setting, describeLoad(x.Offered), x.outcome())
}

func simulatedPrefix(simulated bool) string {
	if simulated {
		return "SIMULATED: "
	}
	return ""
}
