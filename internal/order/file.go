package order

import (
	"archive/zip"
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// A File is a signed order in a zip archive. Read checks only its form; Store checks its signature and its targets.
type File struct {
	*trail.Order
	archive *zip.Reader
}

// Read opens an order's file.
func Read(from io.ReaderAt, size int64) (*File, error) {
	f := &File{Order: new(trail.Order)}
	var err error
	if f.archive, err = zip.NewReader(from, size); err != nil {
		return nil, errors.New("it is no file of an order; make one with the --out of explain, erase, prune or rekey")
	}
	member, err := f.archive.Open(vault.OrderFile)
	if err == nil {
		defer member.Close()
		err = json.UnmarshalRead(io.LimitReader(member, maxOrder), f.Order, json.RejectUnknownMembers(true))
	}
	if err := cmp.Or(err, f.Terms.Validate()); err != nil {
		return nil, fmt.Errorf("its order cannot be read: %w", err)
	}
	return f, nil
}

// NeedsConsent reports whether the order destroys data, and its signer did not confirm that.
func (f *File) NeedsConsent() bool { return f.archive.Comment == unconfirmed }

// Store checks the order against the vault, and makes a new run of it.
func (f *File) Store(v *vault.Vault, run *vault.RunWriter) error {
	if err := vault.CheckOrder(v.Head(), f.Order); err != nil {
		return err
	}
	// The targets are checked before anything is done by them.
	err := f.copyMember(vault.TargetsFile, run, vault.TargetsFile, func(from io.Reader) error {
		return vault.EachLine(from, f.Terms.Targets, func([]byte, int64) error { return nil })
	})
	if err == nil && f.Terms.Kind == trail.Erase {
		err = f.copyMember(packsMember, run, vault.PacksFile, func(packs io.Reader) error { return f.checkErasures(v, packs) })
	}
	if err != nil {
		return err
	}
	return run.SetOrder(f.Order)
}

// copyMember copies a member into the run while check reads it. Only what check reads is stored.
func (f *File) copyMember(member string, run *vault.RunWriter, name string, check func(io.Reader) error) error {
	from, err := f.archive.Open(member)
	if err != nil {
		return err
	}
	defer from.Close()
	file, err := run.Create(name)
	if err != nil {
		return err
	}
	defer file.Abandon()
	to := bufio.NewWriterSize(file, 256<<10)
	if err := check(io.TeeReader(from, to)); err != nil {
		return fmt.Errorf("its %s: %w", member, err)
	}
	return cmp.Or(to.Flush(), file.Finish())
}

// checkErasures makes sure that the order can be carried out here, as it may have been signed on another copy.
func (f *File) checkErasures(v *vault.Vault, packs io.Reader) error {
	targets, err := f.archive.Open(vault.TargetsFile)
	if err != nil {
		return err
	}
	defer targets.Close()
	return vault.EachLine(targets, f.Terms.Targets, func(line []byte, _ int64) error {
		var erasure trail.Erasure
		if err := json.Unmarshal(line, &erasure); err != nil {
			return err
		}
		if erasure.Run <= v.Pruned {
			return fmt.Errorf("run %d was pruned since it was signed; make it again", erasure.Run)
		}
		b, err := v.BlockAt(erasure)
		if err != nil {
			return err
		}
		if b.Root != erasure.Root {
			return fmt.Errorf("%s is not the one that it was signed for", b)
		}
		for _, replacement := range erasure.Packs {
			digest := sha256.New()
			if _, err := io.CopyN(digest, packs, b.Packs[replacement.Number].Bytes); err != nil {
				return err
			}
			if event.Hash(digest.Sum(nil)) != replacement.SHA256 {
				return errors.New("they are not the ones that the holder signed")
			}
		}
		return nil
	})
}
