// Package chart draws a comparison of xnic with its baselines.
package chart

import (
	"errors"
	"image/color"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

// The colours are Okabe and Ito's, which the colour-blind can tell apart. xnic's lines are the bold ones.
var styles = map[bench.Contender]draw.LineStyle{
	bench.Sealed:    {Color: color.RGBA{0x00, 0x72, 0xb2, 0xff}, Width: 2.5},
	bench.Trusted:   {Color: color.RGBA{0x56, 0xb4, 0xe9, 0xff}, Width: 2.5},
	bench.RawXDP:    {Color: color.Black, Width: 1, Dashes: []vg.Length{1.5, 2}},
	bench.TCP:       {Color: color.RGBA{0x00, 0x9e, 0x73, 0xff}, Width: 1},
	bench.UCXTCP:    {Color: color.RGBA{0xd5, 0x5e, 0x00, 0xff}, Width: 1},
	bench.Libfabric: {Color: color.RGBA{0xcc, 0x79, 0xa7, 0xff}, Width: 1, Dashes: []vg.Length{5, 2}},
	bench.MPICH:     {Color: color.RGBA{0xe6, 0x9f, 0x00, 0xff}, Width: 1, Dashes: []vg.Length{5, 2}},
}

// Save writes latency.svg and bandwidth.svg into a folder.
func Save(dir string, r *bench.SizesReport) error {
	if !drawable(r) {
		return errors.New("this is not a report of xnic bench sizes, with two sizes or more")
	}
	latency := against(r, "Latency (lower is better)", "Half round trip, median, µs", func(f bench.Figures) float64 { return f.P50 })
	bandwidth := against(r, "Bandwidth (higher is better)", "Stream, MB/s", func(f bench.Figures) float64 { return f.Bandwidth / 1e6 })
	const width, height = 20 * vg.Centimeter, 12 * vg.Centimeter
	if err := latency.Save(width, height, filepath.Join(dir, "latency.svg")); err != nil {
		return err
	}
	return bandwidth.Save(width, height, filepath.Join(dir, "bandwidth.svg"))
}

// drawable checks for what would have no line, or not fit on logarithmic axes.
func drawable(r *bench.SizesReport) bool {
	missing := func(f bench.Figures) bool { return f.P50 <= 0 || f.Bandwidth <= 0 }
	return len(r.Sizes) > 1 && slices.Min(r.Sizes) > 0 && slices.Min(r.Sizes) < slices.Max(r.Sizes) && len(r.Curves) > 0 &&
		!slices.ContainsFunc(r.Curves, func(c bench.Curve) bool {
			return styles[c.Contender].Width == 0 || len(c.Figures) != len(r.Sizes) || slices.ContainsFunc(c.Figures, missing)
		})
}

func against(r *bench.SizesReport, title, unit string, of func(bench.Figures) float64) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title+": a veth pair, MTU 1500, one core a side", "Message size", unit
	p.X.Scale, p.Y.Scale = plot.LogScale{}, plot.LogScale{}
	p.X.Tick.Marker = plot.ConstantTicks{
		{Value: 8, Label: "8 B"}, {Value: 64, Label: "64 B"}, {Value: 256, Label: "256 B"}, {Value: 1 << 10, Label: "1 KiB"}, {Value: 4 << 10, Label: "4 KiB"},
		{Value: 16 << 10, Label: "16 KiB"}, {Value: 64 << 10, Label: "64 KiB"}, {Value: 256 << 10, Label: "256 KiB"},
		{Value: 1 << 20, Label: "1 MiB"}, {Value: 4 << 20, Label: "4 MiB"},
	}
	p.Y.Tick.Marker = plot.TickerFunc(oneTwoFive)
	p.Legend.Top, p.Legend.Left, p.Legend.Padding, p.Legend.XOffs, p.Title.Padding = true, true, 3, 6, 8
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xe4}, color.Gray{0xe4}
	p.Add(grid)
	for _, c := range r.Curves {
		line := &plotter.Line{LineStyle: styles[c.Contender]}
		for i, size := range r.Sizes {
			line.XYs = append(line.XYs, plotter.XY{X: float64(size), Y: of(c.Figures[i])})
		}
		p.Add(line)
		p.Legend.Add(string(c.Contender), line)
	}
	p.Y.Min, p.Y.Max, p.X.Max = p.Y.Min/1.2, p.Y.Max*1.2, p.X.Max*1.8
	return p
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
