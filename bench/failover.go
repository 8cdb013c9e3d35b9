package bench

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// A failover is one load, measured through the loss of a device.
type failover struct {
	// Device names the one that was taken away.
	Device string    `json:"device"`
	Before hsmResult `json:"before"`
	// During lasts until every gateway has taken the device out of service.
	During hsmResult `json:"during"`
	After  hsmResult `json:"after"`
}

func (f *failover) phases() []hsmResult { return []hsmResult{f.Before, f.During, f.After} }

func (f *failover) meets(goal target) bool {
	return goal.metBy(f.Before) && goal.metBy(f.During) && goal.metBy(f.After)
}

func (f *failover) String() string {
	return fmt.Sprintf("When one of %d devices fell silent under %s, the failover had %s and a p99 of %.1f ms, and its slowest seal took %.1f ms. Afterwards the rest gave %s.",
		f.During.Devices, describeLoad(f.During.Offered), counted(int(f.During.Errors), "error"), f.During.P99, f.During.Worst, f.After.outcome())
}

// loseOne takes away one of all the devices that were given, unless sizing has done just that.
// Without a target, the load is half of what the others should carry.
func (r *hsmRun) loseOne(report *hsmReport) (err error) {
	if r.count < 2 {
		return nil
	}
	best := report.fastest()
	rate := max(1, int(best.SealsPerSecond)*(r.count-1)/r.count/2)
	if s := report.Sizing; s != nil {
		if s.Failover != nil && s.Failover.During.Devices == r.count {
			report.Failover = s.Failover
			return nil
		}
		rate, best.setting = s.Target.Rate, setting{r.count, slices.Max(r.Sessions), cmp.Or(s.Batch, best.Batch)}
	}
	report.Failover, err = r.failOver(best.setting, rate)
	return err
}

func (r *hsmRun) failOver(s setting, rate int) (*failover, error) {
	cable := &cable{over: make(chan struct{})}
	load, err := r.load(s, rate, cable)
	if err != nil {
		return nil, err
	}
	await := func(state func(hsmpool.DeviceStatus) bool) {
		for _, batcher := range load.batchers {
			for limit := clock() + time.Minute; !state(batcher.Status().Devices[0]) && clock() < limit; {
				if sleep(r.ctx, 10*time.Millisecond) != nil {
					return
				}
			}
		}
	}
	load.next()
	_ = sleep(r.ctx, r.Duration) // the last sleep reports it
	load.next()
	cable.pulled.Store(true)
	await(func(d hsmpool.DeviceStatus) bool { return d.Fault != nil }) // at worst, the pool's test of an idle device finds it out
	load.next()
	err = sleep(r.ctx, r.Duration)
	load.closeFirst = slices.Insert(load.closeFirst, 0, func() { // so that the pools can let go of the device before the next measurement
		close(cable.over)
		await(func(d hsmpool.DeviceStatus) bool { return d.Hung == 0 })
	})
	phases := load.finish()
	if err != nil {
		return nil, err
	}
	for i, name := range phaseNames {
		r.tell(name+" a loss", phases[i])
	}
	return &failover{cable.device, phases[0], phases[1], phases[2]}, nil
}

var phaseNames = []string{"before", "during", "after"}

// A cable stands between the pools and one device. Once it is pulled, calls get no answer and no
// error, which is the hardest loss to notice. The device itself is left alone, and serves its other users.
type cable struct {
	device string
	pulled atomic.Bool
	over   chan struct{} // frees those calls
}

var errTakenAway = fmt.Errorf("%w: the benchmark took it away", hsmpool.ErrDeviceLost)

func (c *cable) attach(m *hsmpool.Member) { c.device, m.Device = m.Name, cabledDevice{m.Device, c} }

func (c *cable) carry() error {
	if !c.pulled.Load() {
		return nil
	}
	<-c.over
	return errTakenAway
}

type cabledDevice struct {
	hsmpool.Device
	cable *cable
}

func (d cabledDevice) Connect() error {
	if d.cable.pulled.Load() {
		return errTakenAway
	}
	return d.Device.Connect()
}

func (d cabledDevice) OpenSession() (hsmpool.Session, error) {
	if err := d.cable.carry(); err != nil {
		return nil, err
	}
	session, err := d.Device.OpenSession()
	if err != nil {
		return nil, err
	}
	return cabledSession{session, d.cable}, nil
}

type cabledSession struct {
	hsmpool.Session
	cable *cable
}

func (s cabledSession) Sign(input []byte) ([]byte, error) {
	if err := s.cable.carry(); err != nil {
		return nil, err
	}
	return s.Session.Sign(input)
}
