package console

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	// UsualWidth is that of help texts, and of a terminal that does not tell its own.
	UsualWidth = 80
	// narrowest is the least room in which wrapped text still reads well.
	narrowest = 24
)

func columns(text string) int { return utf8.RuneCountInString(text) }

func (p *Printer) fits(width int) bool { return p.width == 0 || width <= p.width }

// Wrap breaks text that begins at a column between words, and indents the
// further lines to that column. A width of 0 is endless.
func Wrap(text string, column, width int) string {
	if width == 0 || column+columns(text) <= width {
		return text
	}
	var out strings.Builder
	at := column
	for word := range strings.FieldsSeq(text) {
		if at > column && at+1+columns(word) > width {
			out.WriteString("\n" + strings.Repeat(" ", column))
			at = column
		} else if at > column {
			out.WriteString(" ")
			at++
		}
		out.WriteString(word)
		at += columns(word)
	}
	return out.String()
}

// Conclusion prints the sentence that ends a command's output.
func (p *Printer) Conclusion(format string, args ...any) {
	p.Colorf(Bold, "%s\n", Wrap(fmt.Sprintf(format, args...), 0, p.width))
}

// Table prints rows of equal length in aligned columns; the first is usually
// the heading. Only the last column is wrapped.
func (p *Printer) Table(rows [][]string) {
	const gap = 2
	flat := strings.NewReplacer("\n", " ", "\t", " ")
	cell := func(text string) string { return flat.Replace(Printable(text)) }
	widths := make([]int, len(rows[0])-1)
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], columns(cell(row[i]))+gap)
		}
	}
	for _, row := range rows {
		var line string
		for i, width := range widths {
			line += fmt.Sprintf("%-*s", width, cell(row[i]))
		}
		last, column := cell(row[len(widths)]), columns(line)
		if !p.fits(column+columns(last)) && !p.fits(column+narrowest) {
			line, column = strings.TrimRight(line, " ")+"\n"+strings.Repeat(" ", gap), gap
		}
		_, _ = io.WriteString(p, strings.TrimRight(line+Wrap(last, column, p.width), " \n")+"\n")
	}
}

// Wrapped breaks text that begins at a column to fit the terminal.
func (p *Printer) Wrapped(text string, column int) string { return Wrap(text, column, p.width) }
