package chart

import (
	"errors"
	"fmt"
	"image/color"
	"path/filepath"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

// intervalsPerPoint is how many intervals of a timeline are averaged, so that a line stays readable.
const intervalsPerPoint = 4

var flowColours = []color.Color{blue, orange, green, purple}

// Paths writes paths.svg into a folder: flows that join and leave, with a column for each contender.
func Paths(dir string, r *bench.PathsReport) error {
	at := slices.IndexFunc(r.Scenarios, func(s bench.PathScenario) bool { return s.Workload == bench.JoinWorkload })
	empty := func(row bench.PathRow) bool { return row.Timeline == nil }
	if at < 0 || len(r.Scenarios[at].Rows) == 0 || slices.ContainsFunc(r.Scenarios[at].Rows, empty) {
		return errors.New("this report of xnic bench paths lacks the workload " + bench.JoinWorkload)
	}
	s := r.Scenarios[at]
	panels := make([][]*plot.Plot, 3)
	for _, row := range s.Rows {
		for i, panel := range timelinePanels(row) {
			panels[i] = append(panels[i], panel)
		}
	}
	// The room above the capacity is for the legend.
	shareScale(panels[0], "Goodput, Mbit/s", 1.4*s.Capacity/1e6)
	shareScale(panels[1], "Queue delay, ms", 1)
	shareScale(panels[2], "Jain's index", 1.02)

	canvas := vgsvg.New(vg.Length(2+8*len(s.Rows))*vg.Centimeter, 18*vg.Centimeter)
	page := plot.New()
	page.Title.Text = s.Name
	page.HideAxes()
	page.Draw(draw.New(canvas))
	tiles := draw.Tiles{Rows: len(panels), Cols: len(s.Rows), PadTop: 26, PadLeft: 4, PadRight: 8, PadBottom: 4, PadX: 12, PadY: 10}
	for i, line := range plot.Align(panels, tiles, draw.New(canvas)) {
		for j, tile := range line {
			panels[i][j].Draw(tile)
		}
	}
	return writeSVG(filepath.Join(dir, "paths.svg"), canvas)
}

// timelinePanels returns the plots of goodput, queue delay and fairness.
func timelinePanels(row bench.PathRow) []*plot.Plot {
	t := row.Timeline
	goodput := newPanel()
	goodput.Title.Text = string(row.Contender)
	goodput.Legend.Top = true
	goodput.Legend.Padding = 1
	goodput.Legend.TextStyle.Font.Size = 9
	for i, values := range t.Goodput {
		line := overTime(values, t.Interval, 1e-6, flowColours[i%len(flowColours)])
		goodput.Add(line)
		goodput.Legend.Add(fmt.Sprint("flow ", i+1), line)
	}
	queue := newPanel()
	queue.Add(overTime(t.QueueDelay, t.Interval, 1, color.Black))
	fairness := newPanel()
	fairness.Add(overTime(t.Fairness, t.Interval, 1, color.Black))
	fairness.X.Label.Text = "Time, s"
	return []*plot.Plot{goodput, queue, fairness}
}

func newPanel() *plot.Plot {
	p := plot.New()
	p.X.Min = 0
	p.Add(newGrid())
	return p
}

// overTime returns the line of the values times scale.
func overTime(values []float64, interval, scale float64, ink color.Color) *plotter.Line {
	line := &plotter.Line{LineStyle: draw.LineStyle{Color: ink, Width: 1.2}}
	var end float64
	for group := range slices.Chunk(values, intervalsPerPoint) {
		var total float64
		for _, value := range group {
			total += value
		}
		end += float64(len(group)) * interval
		line.XYs = append(line.XYs, plotter.XY{X: end, Y: scale * total / float64(len(group))})
	}
	return line
}

// shareScale gives a row of panels one vertical axis, from zero to at least top.
func shareScale(panels []*plot.Plot, label string, top float64) {
	panels[0].Y.Label.Text = label
	for _, p := range panels {
		top = max(top, p.Y.Max)
	}
	for _, p := range panels {
		p.Y.Min = 0
		p.Y.Max = top
	}
}
