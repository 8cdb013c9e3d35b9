package bench

import (
	"fmt"
	"math"
	"slices"
)

// A curve is latency against offered load, at one setting.
type curve struct {
	setting
	Points []hsmResult `json:"points"` // by rising load
	// Knee is the highest rate that was carried within kneeFactor times the curve's lowest p99, or 0.
	Knee int `json:"knee_per_second"`
	// KneeReached says that a higher rate was tried. Otherwise the real knee may lie further on.
	KneeReached bool `json:"knee_reached"`
}

const kneeFactor = 3

func newCurve(points []hsmResult) curve {
	c, lowest := curve{setting: points[0].setting, Points: slices.Clone(points)}, math.Inf(1)
	for _, x := range points {
		if x.Carried && x.P99 > 0 {
			lowest = min(lowest, x.P99)
		}
	}
	for _, x := range points {
		if x.Carried && x.P99 <= kneeFactor*lowest {
			c.Knee = x.Offered
		}
	}
	c.KneeReached = c.Knee < points[len(points)-1].Offered
	return c
}

func (c curve) describeKnee() string {
	switch {
	case c.Knee == 0:
		return fmt.Sprintf("With %s, the knee is below %s.", c.setting, describeLoad(c.Points[0].Offered))
	case !c.KneeReached:
		return fmt.Sprintf("With %s, the knee is at or above %s, the highest rate tried.", c.setting, describeLoad(c.Knee))
	}
	return fmt.Sprintf("With %s, the knee is at %s.", c.setting, describeLoad(c.Knee))
}

// trace adds the curve that the verdict lies on, through the very measurement that gave it.
// With neither a target nor rates, it takes the fastest setting up to what saturated it.
func (r *hsmRun) trace(report *hsmReport) error {
	var known hsmResult
	var rate float64
	var factors []float64
	switch {
	case report.Sizing != nil:
		known = report.Sizing.Share
		rate, factors = float64(known.Offered), []float64{0.25, 0.5, 1, 2, 4, 8}
		if !known.Carried {
			factors = []float64{1.0 / 16, 0.125, 0.25, 0.5, 1}
		}
	case len(r.Rates) == 0:
		known = report.fastest()
		rate, factors = known.SealsPerSecond, []float64{0.1, 0.3, 0.5, 0.7, 0.9, 1.1}
	default:
		return nil
	}
	var points []hsmResult
	for _, factor := range factors {
		x := known
		if offered := max(1, int(factor*rate)); offered != known.Offered {
			var err error
			if x, err = r.measure("curve", known.setting, offered); err != nil {
				return err
			}
		}
		if points = append(points, x); factor >= 1 && !x.Carried {
			break
		}
	}
	report.Curves = slices.Insert(report.Curves, 0, newCurve(points))
	return nil
}
