//go:build linux

package main

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"slices"
	"strconv"
	"strings"
)

// panel is one comparison in the chart.
type panel struct {
	title string
	bars  []bar
}

type bar struct {
	label   string
	product product
	micros  float64
}

// plot adds a panel with the median of each entrant's runs, longest first.
func (b *bench) plot(title string, entrants []*entrant, micros func(e *entrant, round int) float64) {
	p := panel{title: title}
	for _, e := range entrants {
		p.bars = append(p.bars, bar{e.title(), e.server.product, median(len(e.runs), func(round int) float64 { return micros(e, round) })})
	}
	slices.SortFunc(p.bars, func(a, b bar) int { return cmp.Compare(b.micros, a.micros) })
	b.panels = append(b.panels, p)
}

// drawChart writes the panels as SVG. Each has its own scale, from zero.
func drawChart(path, caption string, panels []panel) error {
	const width, margin, left, longest, row = 720, 16, 200, 430, 22
	colours := map[product]string{limitdProduct: "#0969da", redisProduct: "#cf4a3c"}
	var body strings.Builder
	y := margin
	text := func(x float64, attributes, content string) {
		fmt.Fprintf(&body, "<text x=\"%.0f\" y=\"%d\" %s>%s</text>\n", x, y+14, attributes, html.EscapeString(content))
	}
	for _, p := range panels {
		text(margin, `font-weight="bold" font-size="14"`, p.title)
		for _, bar := range p.bars {
			y += row
			length := longest * bar.micros / p.bars[0].micros
			text(left-8, `text-anchor="end"`, bar.label)
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"16\" fill=\"%s\"/>\n", left, y+2, length, cmp.Or(colours[bar.product], "#8c959f"))
			text(left+length+6, "", threeDigits(bar.micros)+" µs")
		}
		y += row + margin
	}
	text(margin, `fill="#57606a" font-size="11"`, caption)
	return os.WriteFile(path, fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+row+margin/2, &body), 0o644)
}

// threeDigits leaves out the decimals that would be noise.
func threeDigits(value float64) string {
	decimals := 0
	for bound := 100.0; value < bound && decimals < 2; bound /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
