// Package vault stores one trail in a folder:
//
//	vault.json                   the settings, which never change
//	runs/000001/checkpoint.json  what is registered
//	runs/000001/manifest.json    what the run read and stored
//	runs/000001/0001.parquet     a segment of calls
//	runs/000001/0001.index.json  its blocks
//	runs/000001/0001.events      its sealed events
//	state/                       how far the upload has come; no evidence
//	staging/                     a run being written
//	set-aside/                   runs that were never finished
//
// A run is made durable in staging and then renamed into runs, where it never
// changes. Readers therefore need no lock. They trust nothing that they read.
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

	"trailctl/ingest"
	"trailctl/internal/disk"
	"trailctl/internal/trail"
	"trailctl/seal"
)

const (
	settingsFile = "vault.json"
	runsDir      = "runs"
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
	Format         int            `json:"format"`
	Trail          trail.ID       `json:"trail"`
	CreatedAt      time.Time      `json:"createdAt"`
	Registry       string         `json:"registry"` // a URL or a file; a relative path starts at the vault
	Issuer         string         `json:"issuer"`
	Holder         seal.PublicKey `json:"holder"` // until a run names another
	CheckpointOnly bool           `json:"checkpointOnly"`
	ChainID        int64          `json:"chainId,omitzero"`
	PublicActors   bool           `json:"publicActors"`
	PseudonymKey   ingest.Hash    `json:"pseudonymKey"`
	Continues      *Break         `json:"continues,omitempty"`
}

// A Break names the trail that this one took over from, and why.
type Break struct {
	Trail  trail.ID `json:"trail"`
	Reason string   `json:"reason"`
}

// A Vault is an open vault. It is safe for concurrent use.
type Vault struct {
	Settings     Settings
	settingsHash ingest.Hash
	dir          *disk.Dir
}

// Create makes a vault in a new or empty folder.
func Create(path string, settings Settings) error {
	if err := CheckRoom(path); err != nil {
		return err
	}
	if err := disk.Make(path); err != nil {
		return err
	}
	dir, err := disk.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	for _, lock := range []string{writeLock, uploadLock} {
		if err := dir.WriteFile(lock, nil); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	text, err := encode(settings)
	if err != nil {
		return err
	}
	return dir.Add(settingsFile, text)
}

// CheckRoom returns an error unless a vault can be made at path.
func CheckRoom(path string) error {
	dir, err := disk.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := dir.List(".")
	for _, entry := range entries {
		name := entry.Name()
		leftover := name == writeLock || name == uploadLock || strings.HasPrefix(name, settingsFile+".")
		if !leftover && name != "lost+found" {
			return fmt.Errorf("%s is not empty; give --vault a new folder", path)
		}
	}
	return err
}

// Open opens a vault, and writes nothing.
func Open(path string) (*Vault, error) {
	dir, err := disk.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, noVault(path)
	} else if err != nil {
		return nil, err
	}
	v := &Vault{dir: dir}
	if err := v.readSettings(path); err != nil {
		dir.Close()
		return nil, err
	}
	return v, nil
}

func noVault(path string) error {
	return fmt.Errorf("%s: %w; check --vault, or make one with trailctl init", path, ErrNoVault)
}

func (v *Vault) readSettings(path string) error {
	text, err := v.dir.ReadFile(settingsFile, maxSmallFile)
	if errors.Is(err, fs.ErrNotExist) {
		if runs, _ := v.dir.List(runsDir); len(runs) == 0 {
			return noVault(path)
		}
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s: %w", path, err)
	}
	var version struct {
		Format int `json:"format"`
	}
	if err == nil && json.Unmarshal(text, &version) == nil && version.Format > trail.Format {
		return fmt.Errorf("%s is a vault of format %d, and this trailctl reads format %d; install a newer trailctl",
			path, version.Format, trail.Format)
	}
	if err == nil {
		err = json.Unmarshal(text, &v.Settings)
	}
	if err == nil && (v.Settings.Format != trail.Format || v.Settings.Trail == "" || v.Settings.Holder.IsZero()) {
		err = errors.New("it lacks the format, the trail id or the holder key")
	}
	if err == nil {
		v.settingsHash = sha256.Sum256(text)
		return nil
	}
	// The runs are still evidence. Breaks reports the settings, which stops every writer.
	if v.Settings = (Settings{Trail: v.trailOfRuns()}); v.Settings.Trail != "" {
		return nil
	}
	return damaged(fmt.Errorf("%s: %w", v.dir.Path(settingsFile), err))
}

func (v *Vault) trailOfRuns() trail.ID {
	numbers, _ := v.runFolders()
	for _, number := range numbers {
		var checkpoint trail.Checkpoint
		text, _ := v.dir.ReadFile(runDir(number)+"/"+checkpointFile, maxSmallFile)
		if json.Unmarshal(text, &checkpoint) == nil && checkpoint.Statement.Trail != "" {
			return checkpoint.Statement.Trail
		}
	}
	return ""
}

func damaged(cause error) error {
	return fmt.Errorf("%w: %w; keep it as evidence, then restore a backup or start anew with init --continues", ErrDamaged, cause)
}

// Close releases the vault.
func (v *Vault) Close() error { return v.dir.Close() }

// Path returns the vault's folder.
func (v *Vault) Path() string { return v.dir.Path(".") }

// Registry returns the address of the registry that the vault was made for.
// Only a writer may take the vault's word for it.
func (v *Vault) Registry() string {
	address := v.Settings.Registry
	if strings.HasPrefix(address, "../") {
		folder := v.Path()
		if filepath.Base(folder) == "." || filepath.Base(folder) == ".." {
			return filepath.FromSlash(folder + "/" + address)
		}
		return filepath.Join(folder, address)
	}
	return address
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
