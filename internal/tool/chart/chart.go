// Package chart draws measurements as SVG.
package chart

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/model/fit"
)

// The colours are Okabe and Ito's, which the colour-blind can tell apart.
var (
	blue   = color.RGBA{R: 0x00, G: 0x72, B: 0xb2, A: 0xff}
	green  = color.RGBA{R: 0x00, G: 0x9e, B: 0x73, A: 0xff}
	purple = color.RGBA{R: 0xcc, G: 0x79, B: 0xa7, A: 0xff}
	orange = color.RGBA{R: 0xd5, G: 0x5e, B: 0x00, A: 0xff}
)

// styles makes xnic's lines the bold ones.
var styles = map[bench.Contender]draw.LineStyle{
	bench.Sealed:    {Color: blue, Width: 2.5},
	bench.Trusted:   {Color: color.RGBA{R: 0x56, G: 0xb4, B: 0xe9, A: 0xff}, Width: 2.5},
	bench.RawXDP:    {Color: color.Black, Width: 1, Dashes: []vg.Length{1.5, 2}},
	bench.TCP:       {Color: green, Width: 1},
	bench.GoTLS:     {Color: color.Gray{Y: 0x60}, Width: 1.5},
	bench.UCXTCP:    {Color: orange, Width: 1},
	bench.Libfabric: {Color: purple, Width: 1, Dashes: []vg.Length{5, 2}},
	bench.MPICH:     {Color: color.RGBA{R: 0xe6, G: 0x9f, B: 0x00, A: 0xff}, Width: 1, Dashes: []vg.Length{5, 2}},
}

// newPlot returns a plot with logarithmic axes, and a tick at each of the sizes.
func newPlot(title, unit string, sizes ...int) *plot.Plot {
	p := plot.New()
	p.Title.Text = title
	p.Title.Padding = 8
	p.X.Label.Text = "Message size"
	p.X.Scale = plot.LogScale{}
	p.Y.Label.Text = unit
	p.Y.Scale = plot.LogScale{}
	p.Legend.Top = true
	p.Legend.Left = true
	p.Legend.Padding = 3
	p.Legend.XOffs = 6
	var ticks plot.ConstantTicks
	for _, size := range sizes {
		ticks = append(ticks, plot.Tick{Value: float64(size), Label: bench.FormatSize(size)})
	}
	p.X.Tick.Marker = ticks
	return p
}

// Sizes writes latency.svg and bandwidth.svg into a folder.
func Sizes(dir string, r *bench.SizesReport) error {
	if !drawable(r) {
		return errors.New("this is not a report of xnic bench sizes, with two sizes or more")
	}
	latency := curves(r, "Latency (lower is better)", "Half round trip, median, µs", func(f bench.Figures) float64 { return f.P50 })
	bandwidth := curves(r, "Bandwidth (higher is better)", "Stream, MB/s", func(f bench.Figures) float64 { return f.Bandwidth / 1e6 })
	const width, height = 20 * vg.Centimeter, 12 * vg.Centimeter
	if err := latency.Save(width, height, filepath.Join(dir, "latency.svg")); err != nil {
		return err
	}
	return bandwidth.Save(width, height, filepath.Join(dir, "bandwidth.svg"))
}

// drawable reports whether every curve has a style, and fits on logarithmic axes.
func drawable(r *bench.SizesReport) bool {
	missing := func(f bench.Figures) bool { return f.P50 <= 0 || f.Bandwidth <= 0 }
	unusable := func(c bench.Curve) bool {
		return styles[c.Contender].Width == 0 || len(c.Figures) != len(r.Sizes) || slices.ContainsFunc(c.Figures, missing)
	}
	twoSizes := len(r.Sizes) > 1 && slices.Min(r.Sizes) > 0 && slices.Min(r.Sizes) < slices.Max(r.Sizes)
	return twoSizes && len(r.Curves) > 0 && !slices.ContainsFunc(r.Curves, unusable)
}

func curves(r *bench.SizesReport, title, unit string, of func(bench.Figures) float64) *plot.Plot {
	p := newPlot(title+": a veth pair, MTU 1500, one core a side", unit, 8, 64, 256, 1<<10, 4<<10, 16<<10, 64<<10, 256<<10, 1<<20, 4<<20)
	p.Y.Tick.Marker = plot.TickerFunc(oneTwoFive)
	p.Add(newGrid())
	for _, c := range r.Curves {
		line := &plotter.Line{LineStyle: styles[c.Contender]}
		for i, size := range r.Sizes {
			line.XYs = append(line.XYs, plotter.XY{X: float64(size), Y: of(c.Figures[i])})
		}
		p.Add(line)
		p.Legend.Add(string(c.Contender), line)
	}
	p.Y.Min /= 1.2
	p.Y.Max *= 1.2
	p.X.Max *= 1.8
	return p
}

func newGrid() *plotter.Grid {
	grid := plotter.NewGrid()
	grid.Vertical.Color = color.Gray{Y: 0xe4}
	grid.Horizontal.Color = grid.Vertical.Color
	return grid
}

func oneTwoFive(least, most float64) (ticks []plot.Tick) {
	for power := int(math.Floor(math.Log10(least))); math.Pow10(power) <= most; power++ {
		for _, digit := range []float64{1, 2, 5} {
			if v := digit * math.Pow10(power); least <= v && v <= most {
				ticks = append(ticks, plot.Tick{Value: v, Label: strconv.FormatFloat(v, 'f', max(-power, 0), 64)})
			}
		}
	}
	return ticks
}

// Fit plots measured against predicted times in a file.
func Fit(path string, f *fit.Fit) error {
	title := fmt.Sprintf("Median error on the sizes left out: %.1f%% one way, %.1f%% in an exchange", 100*f.OneWayError,
		100*f.ExchangeError)
	p := newPlot(title, "Time, µs", 8, 64, 512, 4<<10, 32<<10, 256<<10, 2<<20)
	p.Y.Tick.Marker = plot.LogTicks{Prec: -1}
	addFit(p, "One way", blue, f.Path.OneWay, f.Samples, func(s fit.Sample) float64 { return s.OneWay })
	addFit(p, "Exchange", orange, f.Path.Exchange, f.Samples, func(s fit.Sample) float64 { return s.Exchange })
	canvas := vgsvg.New(20*vg.Centimeter, 13*vg.Centimeter)
	p.Draw(draw.New(canvas))
	return writeSVG(path, canvas)
}

func writeSVG(path string, canvas *vgsvg.Canvas) error {
	var svg bytes.Buffer
	_, _ = canvas.WriteTo(&svg) // A Buffer does not fail.
	return os.WriteFile(path, svg.Bytes(), 0o666)
}

func addFit(p *plot.Plot, name string, ink color.Color, curve model.Curve, samples []fit.Sample, time func(fit.Sample) float64) {
	// A logarithmic axis has no zero.
	at := func(size int, ns float64) plotter.XY { return plotter.XY{X: float64(size), Y: max(ns, 1) / 1e3} }
	line := &plotter.Line{LineStyle: draw.LineStyle{Color: ink, Width: 1}}
	for size := samples[0].Size; size <= fit.Longest; size += 1 + size/32 {
		line.XYs = append(line.XYs, at(size, curve.At(size)))
	}
	fitted := &plotter.Scatter{GlyphStyle: draw.GlyphStyle{Color: ink, Radius: 2, Shape: draw.CircleGlyph{}}}
	leftOut := &plotter.Scatter{GlyphStyle: draw.GlyphStyle{Color: ink, Radius: 3, Shape: draw.RingGlyph{}}}
	for _, s := range samples {
		dots := fitted
		if s.LeftOut {
			dots = leftOut
		}
		dots.XYs = append(dots.XYs, at(s.Size, time(s)))
	}
	p.Add(line, fitted, leftOut)
	p.Legend.Add(name+", predicted", line)
	p.Legend.Add("measured and fitted", fitted)
	p.Legend.Add("measured and left out", leftOut)
}
