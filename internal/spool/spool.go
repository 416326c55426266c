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
	"slices"
)

// inMemory is how much is kept before a file is needed.
const inMemory = 1 << 20

// A Spool is a sequence of records. The zero Spool is empty, and uses the system's temporary folder.
type Spool struct {
	Folder string

	file    *File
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
		if s.file, err = NewFile(s.Folder); err != nil {
			return err
		}
		s.stream = s.streamAt(0)
	}
	s.stream.XORKeyStream(s.pending, s.pending)
	_, err = s.file.Write(s.pending)
	s.size, s.pending = s.size+int64(len(s.pending)), s.pending[:0]
	return err
}

// streamAt returns the key stream from an offset on. Its counter is the offset
// in blocks, which is safe because the key serves one file.
func (s *Spool) streamAt(offset int64) cipher.Stream {
	block := make([]byte, aes.BlockSize)
	binary.BigEndian.PutUint64(block[8:], uint64(offset/aes.BlockSize))
	stream := cipher.NewCTR(s.cipher, block)
	stream.XORKeyStream(block, block[:offset%aes.BlockSize])
	return stream
}

// End returns the position after the last record.
func (s *Spool) End() int64 { return s.size + int64(len(s.pending)) }

// Between returns the record that was added between two calls of End. It is the
// caller's to keep. Many can call it at once, if none adds.
func (s *Spool) Between(from, to int64) ([]byte, error) {
	framed := make([]byte, to-from)
	if from >= s.size { // a flush never splits a record
		copy(framed, s.pending[from-s.size:])
	} else if _, err := s.file.ReadAt(framed, from); err != nil {
		return nil, unreadable(err)
	} else {
		s.streamAt(from).XORKeyStream(framed, framed)
	}
	size, n := binary.Uvarint(framed)
	if n <= 0 || size != uint64(len(framed)-n) {
		return nil, unreadable(errors.New("it was changed"))
	}
	return framed[n:], nil
}

func unreadable(err error) error { return fmt.Errorf("cannot read a temporary file: %w", err) }

// Each calls use with every record, in order. The record is use's to keep.
func (s *Spool) Each(use func(record []byte) error) error {
	return s.read(func(size int) []byte { return make([]byte, size) }, use)
}

// Scan is Each with one buffer for all records, so that use must not keep them.
func (s *Spool) Scan(use func(record []byte) error) error {
	var buffer []byte
	return s.read(func(size int) []byte {
		buffer = slices.Grow(buffer[:0], size)
		return buffer[:size]
	}, use)
}

func (s *Spool) read(room func(size int) []byte, use func(record []byte) error) error {
	var from io.Reader = bytes.NewReader(s.pending)
	if s.file != nil {
		from = io.MultiReader(cipher.StreamReader{S: s.streamAt(0), R: io.NewSectionReader(s.file, 0, s.size)}, from)
	}
	r := bufio.NewReaderSize(from, int(min(s.End(), 256<<10)))
	for {
		size, err := binary.ReadUvarint(r)
		if errors.Is(err, io.EOF) {
			return nil
		}
		record := room(int(min(size, uint64(s.End()))))
		if err == nil {
			_, err = io.ReadFull(r, record)
		}
		if err != nil {
			return unreadable(err)
		}
		if err := use(record); err != nil {
			return err
		}
	}
}

// Close discards the records.
func (s *Spool) Close() {
	if s.file != nil {
		s.file.Discard()
	}
	*s = Spool{Folder: s.Folder}
}

// A File is a private temporary file, in the clear. It loses its name at once
// where the system allows, so that not even a crash leaves it behind.
type File struct{ *os.File }

// NewFile makes a File in a folder, or with "" in the system's.
func NewFile(folder string) (*File, error) {
	file, err := os.CreateTemp(folder, ".trailctl-*.tmp")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // Windows refuses, and Discard tries again
	return &File{file}, nil
}

// Discard closes and removes the file.
func (f *File) Discard() {
	_ = f.Close()
	_ = os.Remove(f.Name())
}
