// Package chart draws a fit.
package chart

import (
	"fmt"
	"image/color"
	"io"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/tool/model/fit"
)

// Write plots measured against predicted times, as SVG.
func Write(w io.Writer, f *fit.Fit) error {
	p := plot.New()
	p.Title.Text = fmt.Sprintf("Median error on the sizes left out: %.1f%% one way, %.1f%% in an exchange", 100*f.OneWayError, 100*f.ExchangeError)
	p.X.Label.Text, p.Y.Label.Text = "Message size", "Time, µs"
	p.X.Scale, p.Y.Scale = plot.LogScale{}, plot.LogScale{}
	p.X.Tick.Marker = plot.ConstantTicks{
		{Value: 8, Label: "8 B"}, {Value: 64, Label: "64 B"}, {Value: 512, Label: "512 B"}, {Value: 4 << 10, Label: "4 KiB"},
		{Value: 32 << 10, Label: "32 KiB"}, {Value: 256 << 10, Label: "256 KiB"}, {Value: 2 << 20, Label: "2 MiB"},
	}
	p.Y.Tick.Marker = plot.LogTicks{Prec: -1}
	p.Legend.Top, p.Legend.Left, p.Legend.Padding, p.Legend.XOffs, p.Title.Padding = true, true, 3, 6, 8
	blue, orange := color.RGBA{0x00, 0x72, 0xb2, 0xff}, color.RGBA{0xd5, 0x5e, 0x00, 0xff}
	add(p, "One way", blue, f.Path.OneWay, f.Samples, func(s fit.Sample) float64 { return s.OneWay })
	add(p, "Exchange", orange, f.Path.Exchange, f.Samples, func(s fit.Sample) float64 { return s.Exchange })
	canvas := vgsvg.New(20*vg.Centimeter, 13*vg.Centimeter)
	p.Draw(draw.New(canvas))
	_, err := canvas.WriteTo(w)
	return err
}

func add(p *plot.Plot, name string, ink color.Color, curve model.Curve, samples []fit.Sample, time func(fit.Sample) float64) {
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
