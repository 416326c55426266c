// Package keyfile keeps a private key in a file, as hex.
package keyfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"trailctl/internal/disk"
	"trailctl/seal"
)

// Create durably writes a new key. It never replaces a file: the error then wraps fs.ErrExist.
func Create(path string) (seal.PrivateKey, error) {
	key, err := seal.GenerateKey()
	if err != nil {
		return key, err
	}
	dir, err := disk.Open(filepath.Dir(path))
	if err != nil {
		return key, err
	}
	defer dir.Close()
	err = dir.Add(filepath.Base(path), []byte(key.Hex()+"\n"))
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s: %w, and a key is never replaced; choose another name", path, fs.ErrExist)
	}
	return key, err
}

// Read reads a key.
func Read(path string) (seal.PrivateKey, error) {
	file, err := os.Open(path)
	if err != nil {
		return seal.PrivateKey{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 1024))
	if err != nil {
		return seal.PrivateKey{}, err
	}
	key, err := seal.ParsePrivateKey(string(text))
	if err != nil {
		return key, fmt.Errorf("%s: %w; give a file that trailctl keygen wrote", path, err)
	}
	return key, nil
}
