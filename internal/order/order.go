// Package order drafts the orders that amend a trail, and carries them in a file.
//
// A draft only reads the vault, so it can be made and signed on any copy. The file
// holds the signed order, its targets, and for an erasure the packs that replace the old ones.
package order

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"trailctl/internal/event"
	"trailctl/internal/spool"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

const (
	packsMember = "packs"
	unconfirmed = "not confirmed" // the archive's comment, if whoever applies the order must confirm it
	maxReason   = 4096
	maxOrder    = 16 << 20
)

// A Draft is an order that is not signed yet. Close it.
type Draft struct {
	trail.Terms

	// Plan says what the order does, a sentence each.
	Plan []string
	// Destroys says that it cannot be undone.
	Destroys bool
	// Confirmed says that its signer agreed to that. Otherwise whoever applies it must.
	Confirmed bool
	// Given says that the trail has this order already, so that there is nothing to sign.
	Given bool

	vault   *vault.Vault
	keys    []seal.PrivateKey
	targets spool.Spool
	digest  hash.Hash                                        // of the targets
	prepare func(ctx context.Context, packs io.Writer) error // for an erasure: makes the new packs and the targets, which its plan does not need
}

// New begins a draft for a vault. One of the keys must be a current holder's; the others can open older runs.
func New(v *vault.Vault, keys []seal.PrivateKey, reason string) (*Draft, error) {
	switch {
	case strings.TrimSpace(reason) == "":
		return nil, errors.New("say why with --reason; every report shows it")
	case len(reason) > maxReason || !utf8.ValidString(reason):
		return nil, fmt.Errorf("--reason must be UTF-8 of at most %d bytes", maxReason)
	case len(keys) == 0:
		return nil, errors.New("an order is signed by a holder; give that private key with --key")
	}
	d := &Draft{vault: v, keys: keys, digest: sha256.New()}
	d.Trail, d.Reason = v.Settings.Trail, reason
	if head := v.Head(); head != nil {
		d.Previous = head.Checkpoint.Statement.LatestOrder()
	}
	return d, v.CheckChain()
}

// Close removes the draft's temporary files.
func (d *Draft) Close() { d.targets.Close() }

// Signer returns the key that signs, or says whose is needed.
func (d *Draft) Signer() (seal.PrivateKey, error) {
	holders := d.vault.Holders()
	if i := slices.IndexFunc(d.keys, func(key seal.PrivateKey) bool { return slices.Contains(holders, key.Public()) }); i >= 0 {
		return d.keys[i], nil
	}
	return seal.PrivateKey{}, fmt.Errorf("no --key is that of a current holder; give the one whose public key is %s", holders[0])
}

// latest returns the terms of the trail's last order of the draft's kind, or nil.
func (d *Draft) latest() *trail.Terms {
	if run := d.vault.LatestOrder(d.Kind); run != nil {
		return &run.Order.Terms
	}
	return nil
}

func (d *Draft) planf(format string, args ...any) {
	d.Plan = append(d.Plan, fmt.Sprintf(format, args...))
}

func addTarget[T any](d *Draft, target T) error {
	line, err := json.Marshal(target)
	line = append(line, '\n')
	d.digest.Write(line)
	return cmp.Or(err, d.targets.Add(line))
}

// Sign completes the order, and writes its file.
func (d *Draft) Sign(ctx context.Context, to io.Writer) error {
	key, err := d.Signer()
	if err != nil {
		return err
	}
	archive := zip.NewWriter(to)
	add := func(name string, fill func(io.Writer) error) {
		var member io.Writer
		if err == nil {
			member, err = archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store, Modified: time.Now()})
		}
		if err == nil {
			err = fill(member)
		}
	}
	if d.prepare != nil {
		add(packsMember, func(w io.Writer) error { return d.prepare(ctx, w) })
	}
	add(vault.TargetsFile, func(w io.Writer) error {
		return d.targets.Each(func(line []byte) error {
			_, err := w.Write(line)
			return err
		})
	})
	add(vault.OrderFile, func(w io.Writer) error {
		d.Targets, d.SignedAt = event.Hash(d.digest.Sum(nil)), time.Now().UTC().Truncate(time.Second)
		signed, err := d.Terms.Sign(key)
		if err != nil {
			return err
		}
		return json.MarshalWrite(w, signed)
	})
	if err != nil {
		return err
	}
	if d.Destroys && !d.Confirmed {
		err = archive.SetComment(unconfirmed)
	}
	return cmp.Or(err, archive.Close())
}
