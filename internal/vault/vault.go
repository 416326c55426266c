// Package vault stores one trail:
//
//	vault.json                   the settings, which never change
//	runs/000001/checkpoint.json  what is registered
//	runs/000001/manifest.json    what the run read and stored
//	runs/000001/0001.parquet     a segment of calls
//	runs/000001/0001.index.json  its blocks
//	runs/000001/0001.events      its sealed events
//	runs/000001/events/          the same three files for other events
//	runs/000001/versions/        and for second versions
//	runs/000002-000361/          runs of a follow, which share a folder
//	journal/000362/              its latest runs, each as in runs/
//	pruned.json                  up to which run a prune order has been carried out
//	state/                       how far the upload and the replica have come; no evidence
//	staging/, copying/           a run, or a shared folder, that is being written
//	restoring/                   the whole vault, while a restore writes it
//	set-aside/                   runs that were never finished
//
// A [Vault] reads a trail from any [Store], and trusts nothing that it reads. It
// reads only the runs that it is asked for, and knows the others by their summaries.
// A [Folder] is a vault on disk, which can be written too. A run is made durable
// in staging and then renamed into place, so readers need no lock.
package vault

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/seal"
)

const (
	settingsFile = "vault.json"
	runsDir      = "runs"
	journalDir   = "journal"
	prunedFile   = "pruned.json"
	archiveFile  = "runs.zip"
	contentsFile = "contents.json"
	copyingDir   = "copying"
	stateDir     = "state"
	stagingDir   = "staging"
	asideDir     = "set-aside"

	maxSmallFile = 64 << 10 // the settings, or a checkpoint
	maxListFile  = 64 << 20 // a manifest, an index, or a state file
)

var (
	// ErrNoVault means that a folder holds no vault.
	ErrNoVault = errors.New("no vault there")
	// ErrDamaged means that a vault disagrees with its own hashes.
	ErrDamaged = errors.New("the vault is damaged")
)

// Settings are fixed when a vault is made. Every manifest holds their hash.
type Settings struct {
	Format         int              `json:"format"`
	Trail          trail.ID         `json:"trail"`
	CreatedAt      time.Time        `json:"createdAt"`
	Registry       string           `json:"registry"` // a URL or a file; a relative path starts at the vault
	Issuer         string           `json:"issuer"`
	Holder         seal.PublicKey   `json:"holder"` // until a run names another
	MoreHolders    []seal.PublicKey `json:"moreHolders,omitempty"`
	OwnKey         bool             `json:"ownKey,omitzero"`  // the holder's key was made beside the vault
	Replica        trail.Replica    `json:"replica,omitzero"` // until a run names another
	CheckpointOnly bool             `json:"checkpointOnly"`
	ChainID        int64            `json:"chainId,omitzero"`
	PublicActors   bool             `json:"publicActors"`
	PseudonymKey   event.Hash       `json:"pseudonymKey"`
	Continues      *Break           `json:"continues,omitempty"`
}

// A Break names the trail that this one took over from, and why.
type Break struct {
	Trail  trail.ID `json:"trail"`
	Reason string   `json:"reason"`
}

// A Vault is an open vault.
type Vault struct {
	Settings Settings

	// Pruned is the last run whose entries are gone by a prune order. It comes from the store,
	// where an intruder can change it, so a check replaces it through SetPruned.
	Pruned      int
	prunedIsSet bool

	settingsText []byte // nil if it is lost or unreadable
	store        Store
	onDisk       *folderStore // the store, if it is a folder

	present    []Range  // the runs that the store has
	parts      []*Part  // each checked against its own hashes; the links between them are for Breaks to check
	misstated  []error  // for each summary that disagrees with the runs that it sums up
	lastBlocks []*Block // of the segment that BlockAt read last
	orders     orders
}

// Read opens the vault in a store, which it closes when it is closed or fails.
func Read(store Store) (*Vault, error) {
	v := &Vault{store: store}
	v.onDisk, _ = store.(*folderStore)
	err := v.readSettings(store.Name())
	if err == nil {
		err = v.Refresh()
	}
	if err != nil {
		store.Close()
		return nil, err
	}
	return v, nil
}

func noVault(path string) error {
	return fmt.Errorf("%s: %w; check --vault, or make one with trailctl init", path, ErrNoVault)
}

func (v *Vault) readSettings(path string) error {
	text, err := v.store.Settings()
	if errors.Is(err, fs.ErrNotExist) {
		if runs, _ := v.store.Present(); len(runs) == 0 {
			return noVault(path)
		}
	}
	if Unavailable(err) {
		return fmt.Errorf("%s: %w", path, err)
	}
	var version struct {
		Format int `json:"format"`
	}
	if err == nil && json.Unmarshal(text, &version) == nil && version.Format > trail.Format {
		return fmt.Errorf("%s is a vault of format %d, and this trailctl reads up to format %d; install a newer trailctl",
			path, version.Format, trail.Format)
	}
	if err == nil {
		err = json.Unmarshal(text, &v.Settings)
	}
	if err == nil && (v.Settings.Format < 1 || v.Settings.Trail == "" || v.Settings.Holder.IsZero()) {
		err = errors.New("it lacks the format, the trail id or the holder key")
	}
	if err == nil {
		v.settingsText = text
		return nil
	}
	// The runs are still evidence. Breaks reports the settings, which stops every writer.
	v.Settings = Settings{Trail: v.trailOfRuns()}
	if v.Settings.Trail != "" {
		return nil
	}
	return &Damage{Where: filepath.Join(path, settingsFile), Cause: err}
}

func (v *Vault) trailOfRuns() trail.ID {
	present, _ := v.store.Present()
	for _, r := range present {
		var checkpoint trail.Checkpoint
		text, _ := (&Run{Number: r.First, vault: v}).readFile(CheckpointFile, maxSmallFile)
		if json.Unmarshal(text, &checkpoint) == nil && checkpoint.Statement.Trail != "" {
			return checkpoint.Statement.Trail
		}
	}
	return ""
}

// Close releases the vault.
func (v *Vault) Close() { v.store.Close() }

// SettingsText returns the settings as they are stored.
func (v *Vault) SettingsText() []byte { return v.settingsText }

// IsFolder reports whether the vault is one on disk, and no replica.
func (v *Vault) IsFolder() bool { return v.onDisk != nil }

// Folder returns the vault as one that can be written, or nil for a replica.
func (v *Vault) Folder() *Folder {
	if v.onDisk == nil {
		return nil
	}
	return &Folder{v, v.onDisk.dir}
}

// Store returns what the vault is read from.
func (v *Vault) Store() Store { return v.store }

// Name says where the vault is.
func (v *Vault) Name() string { return v.store.Name() }

// Registry returns the address of the registry that the vault was made for.
// A check must not use it, since an intruder can change it.
func (v *Vault) Registry() string {
	address := v.Settings.Registry
	if v.IsFolder() && strings.HasPrefix(address, "../") {
		folder := v.Name()
		if base := filepath.Base(folder); base == "." || base == ".." {
			return filepath.FromSlash(folder + "/" + address)
		}
		return filepath.Join(folder, address)
	}
	return address
}

// Holders returns the public keys of those who hold the trail now.
func (v *Vault) Holders() []seal.PublicKey {
	if head := v.Head(); head != nil {
		return head.Holders()
	}
	return append([]seal.PublicKey{v.Settings.Holder}, v.Settings.MoreHolders...)
}

// CheckTrail returns an error if a trail is named, and the vault holds another.
func (v *Vault) CheckTrail(name string) error {
	if name == "" {
		return nil
	}
	id, err := trail.ParseID(name)
	if err == nil && id != v.Settings.Trail {
		err = fmt.Errorf("%s holds trail %s, not %s; check --vault, and if it is right, the vault was replaced", v.Name(), v.Settings.Trail, id)
	}
	return err
}

// Subject returns the public name under which an actor's calls are registered.
func (v *Vault) Subject(actor string) string {
	if v.Settings.PublicActors && actor != "" {
		return actor
	}
	mac := hmac.New(sha256.New, v.Settings.PseudonymKey[:])
	mac.Write([]byte(actor))
	return "pseudonym:" + hex.EncodeToString(mac.Sum(nil)[:16])
}

func encode[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return append(text, '\n'), err
}
