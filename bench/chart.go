package bench

import (
	"fmt"
	"math"
	"slices"
)

// The plot area within the chart's 900 × 380 box, as hsmreport.html draws it.
const (
	plotLeft, plotRight = 70, 870
	plotTop, plotBottom = 24, 330
)

// These stay apart for colour-blind readers.
var colours = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#882255", "#999933", "#332288"}

// A chart has a line for each curve, of p99 over the offered load.
type chart struct {
	XTicks, YTicks        []mark
	TargetRate, TargetP99 *mark
	Lines                 []line
}

type line struct {
	Name, Colour string
	Earlier      bool
	Points       []dot
}

type mark struct {
	X, Y  float64
	Label string
}

type dot struct {
	mark
	Carried, Knee bool
}

func (r *hsmReport) chart() (c chart) {
	curves := r.Curves
	if r.Earlier != nil {
		curves = slices.Concat(curves, r.Earlier.Curves)
	}
	var rates, latencies []float64
	for _, curve := range curves {
		for _, p := range curve.Points {
			rates, latencies = append(rates, float64(p.Offered)), append(latencies, p.P99)
		}
	}
	var goal target
	var goalLabel string
	if s := r.Sizing; s != nil {
		if goal, goalLabel = s.Target, "target: "; s.estimated() {
			goal.Rate, goalLabel = s.Share.Offered, "share of the target: "
		}
	}
	x, y := axisFor(append(rates, float64(goal.Rate)), plotLeft, plotRight), axisFor(append(latencies, goal.P99), plotBottom, plotTop)
	if r.Sizing != nil {
		c.TargetRate = &mark{X: x.place(float64(goal.Rate)), Label: goalLabel + abbreviate(float64(goal.Rate))}
		c.TargetP99 = &mark{Y: y.place(goal.P99), Label: fmt.Sprintf("target: %g ms", goal.P99)}
	}
	for _, tick := range x.ticks {
		c.XTicks = append(c.XTicks, mark{X: x.place(tick), Label: abbreviate(tick)})
	}
	for _, tick := range y.ticks {
		c.YTicks = append(c.YTicks, mark{Y: y.place(tick), Label: abbreviate(tick)})
	}
	for i, curve := range curves {
		l := line{Name: curve.String(), Colour: colours[i%len(colours)], Earlier: i >= len(r.Curves)}
		if l.Earlier {
			l.Name = "earlier (dotted): " + simulatedPrefix(r.Earlier.Simulated) + l.Name
		}
		for _, p := range curve.Points {
			if p.Offered > 0 && p.P99 > 0 {
				at := mark{x.place(float64(p.Offered)), y.place(p.P99), p.outcome()}
				l.Points = append(l.Points, dot{at, p.Carried, curve.KneeReached && p.Offered == curve.Knee})
			}
		}
		c.Lines = append(c.Lines, l)
	}
	return c
}

// An axis is logarithmic, and runs between two places in the chart.
type axis struct {
	ticks    []float64
	from, to float64
}

// axisFor has ticks at 1, 2 and 5 times the powers of ten, from just below the positive values to just above.
func axisFor(values []float64, from, to float64) axis {
	least, most := 1.0, 1.0
	if values = slices.DeleteFunc(values, func(v float64) bool { return v <= 0 }); len(values) > 0 {
		least, most = slices.Min(values), slices.Max(values)
	}
	a := axis{from: from, to: to}
	for power := int(math.Floor(math.Log10(least))) - 1; ; power++ {
		for _, digit := range []float64{1, 2, 5} {
			tick := digit * math.Pow10(power)
			if tick < least {
				a.ticks = a.ticks[:0]
			}
			if a.ticks = append(a.ticks, tick); tick > most {
				return a
			}
		}
	}
}

func (a axis) place(value float64) float64 {
	low, high := a.ticks[0], a.ticks[len(a.ticks)-1]
	return math.Round(a.from + math.Log(value/low)/math.Log(high/low)*(a.to-a.from))
}

func abbreviate(value float64) string {
	switch {
	case value >= 999_500:
		return fmt.Sprintf("%.3gM", value/1e6)
	case value >= 999.5:
		return fmt.Sprintf("%.3gk", value/1e3)
	}
	return fmt.Sprintf("%.3g", value)
}
