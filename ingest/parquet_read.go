package ingest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"trailctl/ingest/internal/container"
	"trailctl/internal/safeparquet"
	"trailctl/internal/spool"
)

var parquetLimits = safeparquet.Limits{Footer: 64 << 20, GroupRows: 1 << 21, GroupBytes: 3 * MaxEventSize}

// parquet splits a file that a ParquetWriter wrote. The stored input is read
// where it lies if it can be, and is otherwise spooled.
func (r *reading) parquet(c *content, text io.Reader, stored io.ReaderAt) error {
	digest := sha256.New()
	var keep io.Writer = digest
	if stored == nil || len(c.encoding) > 0 {
		copied, err := spool.NewFile("")
		if err != nil {
			return fmt.Errorf("cannot keep a stream to read it twice: %w; set TMPDIR, or name a file", err)
		}
		defer copied.Discard()
		stored, keep = copied, io.MultiWriter(digest, copied)
	}
	size, err := io.Copy(keep, text)
	if err != nil {
		return err
	}
	r.summary.Notes.Format, r.source.Read = "Parquet", Prefix{Bytes: size, SHA256: Hash(digest.Sum(nil))}
	err = r.parquetFile(stored, size, c.stored.bytes)
	if errors.Is(err, safeparquet.ErrTooLarge) {
		return fmt.Errorf("this Parquet file is damaged, or has a row group past the limit of %d MiB or %d rows", parquetLimits.GroupBytes>>20, parquetLimits.GroupRows)
	} else if err != nil {
		return fmt.Errorf("this Parquet file cannot be read: %w", err)
	}
	return r.account(c)
}

func (r *reading) parquetFile(stored io.ReaderAt, size, storedSize int64) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library trusts what a file says of itself
			err = fmt.Errorf("%v", cause)
		}
	}()
	file, err := safeparquet.Open(stored, size, parquetLimits)
	if err != nil {
		return err
	}
	header, err := r.parquetHeader(file)
	if err != nil {
		return err
	}
	columns, err := savedColumns(file.Schema())
	if err != nil {
		return err
	}
	var rows []savedRow           // those not yet submitted
	var row, pending, total int64 // the rows read; the bytes in rows; the bytes in all
	submit := func() error {
		batch := rows
		progress := float64(storedSize) * float64(row) / float64(max(file.NumRows(), row, 1))
		first := &chunk{fromParquet: true, size: int(pending), read: int64(progress)}
		if len(batch) > 0 && header.Files != 1 {
			first.file = batch[0].file
		}
		rows, pending = nil, 0
		return r.submit(first, func(m *mapper) { m.savedRows(batch) })
	}
	for i, group := range file.RowGroups() {
		if err := file.Vet(i); err != nil {
			return err
		}
		err := eachRow(group, func(values parquet.Row) error {
			row++
			saved, size := columns.row(values, row)
			if len(rows) > 0 && header.Files != 1 && saved.file != rows[0].file {
				if err := submit(); err != nil {
					return err
				}
			}
			pending += size
			total += size
			switch {
			case saved.Request.Raw == nil && saved.Response.Raw == nil:
				return fmt.Errorf("row %d has no event", row)
			case max(len(saved.Request.Raw), len(saved.Response.Raw)) > MaxEventSize:
				return fmt.Errorf("row %d: %w", row, container.ErrTooLarge)
			case total > MaxEventSize+MaxExpansion*storedSize:
				return errExpansion
			}
			rows = append(rows, saved)
			if pending < 256<<10 {
				return nil
			}
			return submit()
		})
		if err != nil {
			return err
		}
	}
	return submit()
}

// parquetHeader adopts the options that the file was written with, and the reasons why its
// inputs were incomplete. A file that another program rewrote may have no header.
func (r *reading) parquetHeader(file *safeparquet.File) (header parquetHeader, err error) {
	text, ok := file.Lookup(parquetKey)
	if !ok {
		r.rules.remapped = !r.opts.IsZero()
		return header, nil
	}
	if len(text) > 4<<20 {
		return header, safeparquet.ErrTooLarge
	}
	if err := json.Unmarshal([]byte(text), &header); err != nil {
		return header, err
	}
	if header.Version > parquetVersion {
		return header, fmt.Errorf("it has format version %d; use a newer trailctl", header.Version)
	}
	for _, reason := range header.Incomplete[:min(len(header.Incomplete), 20)] {
		r.summary.Notes.Incomplete.Addf(0, "it was made from an input that was not whole: %s", clip(reason))
	}
	if r.rules, err = r.opts.Over(header.Options).compileFor(r.in); err != nil {
		return header, err
	}
	r.rules.remapped = !r.opts.IsZero() || header.Version < parquetVersion
	return header, nil
}

func eachRow(group parquet.RowGroup, use func(parquet.Row) error) error {
	rows := group.Rows()
	defer rows.Close()
	buffer := make([]parquet.Row, 64)
	for left := group.NumRows(); left > 0; {
		n, err := rows.ReadRows(buffer[:min(left, int64(len(buffer)))])
		for _, row := range buffer[:n] {
			if err := use(row); err != nil {
				return err
			}
		}
		left -= int64(n)
		if left > 0 && (n == 0 || err != nil) {
			return cmp.Or(err, io.ErrNoProgress)
		}
	}
	return nil
}
