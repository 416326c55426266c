package output

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// A Format is a way to write a table.
type Format string

// The formats.
const (
	Table   Format = "table"
	CSV     Format = "csv"
	JSONL   Format = "jsonl"
	Parquet Format = "parquet"
	Arrow   Format = "arrow"
	HTML    Format = "html"

	// Order is no table, and its file can have any name.
	Order Format = "order"
)

// Names lists formats for a message or for help text.
func Names(formats []Format) string {
	names := make([]string, len(formats))
	for i, f := range formats {
		names[i] = string(f)
	}
	return strings.Join(names, ", ")
}

func (f Format) binary() bool { return f == Parquet || f == Arrow || f == Order }

// formatOfName returns the format that a file's extension stands for, or "".
func formatOfName(path string) Format {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".txt":
		return Table
	case ".csv":
		return CSV
	case ".jsonl", ".ndjson", ".json":
		return JSONL
	case ".parquet":
		return Parquet
	case ".arrow", ".feather":
		return Arrow
	case ".html", ".htm":
		return HTML
	}
	return ""
}

// formatOf chooses the format of one output. --format decides for a lone
// output; among several it only serves those whose names say nothing.
func (r Request) formatOf(f *File) (Format, error) {
	format := formatOfName(f.Name)
	switch {
	case r.Formats[0] == Order:
		format = Order
	case r.Format != "" && (format == "" || len(r.Paths) == 1):
		format = Format(strings.ToLower(r.Format))
	case format == "" && (f.target == "" || len(r.Formats) == 1):
		format = r.Formats[0]
	case format == "":
		return "", fmt.Errorf("cannot tell a format from the name %q; add --format with one of %s", f.Name, Names(r.Formats))
	}
	return format, r.supports(format)
}

func (r Request) supports(format Format) error {
	if !slices.Contains(r.Formats, format) {
		return fmt.Errorf("cannot write the format %q; give --format one of %s", format, Names(r.Formats))
	}
	return nil
}
