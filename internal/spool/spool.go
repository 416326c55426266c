// Package spool keeps records on disk for a second reading. They are encrypted
// under a key that only this process has, so not even a crash leaves log text behind.
package spool

import (
	"bufio"
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// inMemory is how much is kept before a file is needed.
const inMemory = 1 << 20

// A Spool is a sequence of records. The zero Spool is empty, and uses the system's temporary folder.
type Spool struct {
	Folder string

	file    *os.File
	size    int64
	cipher  cipher.Block
	stream  cipher.Stream
	pending []byte
}

// Add appends a record.
func (s *Spool) Add(record []byte) error {
	s.pending = append(binary.AppendUvarint(s.pending, uint64(len(record))), record...)
	if len(s.pending) < inMemory {
		return nil
	}
	return temporary(s.flush())
}

// release moves all records to the file, and frees their memory.
func (s *Spool) release() error {
	err := s.flush()
	s.pending = nil
	return temporary(err)
}

func temporary(err error) error {
	if err != nil {
		return fmt.Errorf("cannot use a temporary file: %w", err)
	}
	return nil
}

func (s *Spool) flush() (err error) {
	if s.file == nil {
		key := make([]byte, 16)
		rand.Read(key)
		if s.cipher, err = aes.NewCipher(key); err != nil {
			return err
		}
		if s.file, err = os.CreateTemp(s.Folder, ".trailctl-*.tmp"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // Windows refuses, and Close tries again
		s.stream = s.newStream()
	}
	s.stream.XORKeyStream(s.pending, s.pending)
	_, err = s.file.Write(s.pending)
	s.size, s.pending = s.size+int64(len(s.pending)), s.pending[:0]
	return err
}

// newStream starts at a fixed counter, which is safe because the key serves one file.
func (s *Spool) newStream() cipher.Stream {
	return cipher.NewCTR(s.cipher, make([]byte, aes.BlockSize))
}

// Each calls use with every record, in order. The record is use's to keep.
func (s *Spool) Each(use func(record []byte) error) error {
	var from io.Reader = bytes.NewReader(s.pending)
	if s.file != nil {
		from = io.MultiReader(cipher.StreamReader{S: s.newStream(), R: io.NewSectionReader(s.file, 0, s.size)}, from)
	}
	r := bufio.NewReaderSize(from, int(min(s.size+int64(len(s.pending)), 256<<10)))
	for {
		size, err := binary.ReadUvarint(r)
		if errors.Is(err, io.EOF) {
			return nil
		}
		record := make([]byte, min(size, uint64(s.size)+uint64(len(s.pending))))
		if err == nil {
			_, err = io.ReadFull(r, record)
		}
		if err != nil {
			return fmt.Errorf("cannot read a temporary file: %w", err)
		}
		if err := use(record); err != nil {
			return err
		}
	}
}

// Close discards the records.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	*s = Spool{Folder: s.Folder}
}
