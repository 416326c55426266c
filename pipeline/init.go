package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"trailctl/internal/disk"
	"trailctl/internal/keyfile"
	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/replica"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// Hosted is the address of Lemma's own registry.
const Hosted = lemma.Hosted

// DefaultIssuer is the issuer id of a vault that was given none.
const DefaultIssuer = "mcp-gateway"

const maxSettingLength = 4096

// InitOptions are the choices that are fixed when a vault is made.
type InitOptions struct {
	Vault          string
	Registry       string           // a URL or a file; by default the file Vault.registry
	Holder         seal.PublicKey   // by default that of the key in Vault.key, which is made if need be
	MoreHolders    []seal.PublicKey // any of whom can open the events, and give orders
	Issuer         string
	CheckpointOnly bool  // register no document per call
	PublicActors   bool  // register actors' names, not pseudonyms
	ChainID        int64 // ask the registry to anchor on this chain

	// Replica is s3://BUCKET/PREFIX or a folder to copy every run to, and Lock how long S3 locks each object.
	Replica string
	Lock    time.Duration

	// Continues names the trail that this one takes over from, and Reason says why.
	Continues, Reason string
}

// Created describes a new vault.
type Created struct {
	Trail     string
	Registry  string
	Rehearsal bool   // the registry is a local file
	KeyFile   string // holds the holder's private key, unless Holder was given
}

// Init makes a vault. If there is one already, the error wraps ErrExists.
func Init(opts InitOptions) (Created, error) {
	settings, err := opts.settings()
	if err != nil {
		return Created{}, err
	}
	if v, err := vault.Open(opts.Vault); err == nil {
		defer v.Close()
		return Created{}, fmt.Errorf("%s: %w, with trail %s; give --vault a new folder", opts.Vault, ErrExists, v.Settings.Trail)
	} else if !errors.Is(err, vault.ErrNoVault) {
		return Created{}, err
	}
	if err := vault.CheckRoom(opts.Vault); err != nil {
		return Created{}, err
	}
	if settings.Replica, err = replica.Choose(trail.Replica{}, opts.Replica, opts.Lock); err == nil && opts.Replica != "" {
		err = replica.Prepare(context.Background(), settings.Replica, opts.Vault)
	}
	if err != nil {
		return Created{}, err
	}
	// The key and the registry lie beside the vault, never in it, even if it is called ".".
	base := filepath.Clean(opts.Vault)
	if name := filepath.Base(base); name == "." || name == ".." {
		if base, err = filepath.Abs(base); err != nil {
			return Created{}, err
		}
	}
	created := Created{Trail: string(settings.Trail), Registry: cmp.Or(opts.Registry, base+".registry")}
	created.Rehearsal = registry.IsFile(created.Registry)
	if settings.Registry, err = prepareRegistry(created.Registry, base); err != nil {
		return Created{}, err
	}
	if settings.Holder.IsZero() {
		created.KeyFile, settings.OwnKey = base+".key", true
		if settings.Holder, err = holderIn(created.KeyFile); err != nil {
			return Created{}, err
		}
	}
	return created, vault.Create(opts.Vault, settings)
}

func (o InitOptions) settings() (vault.Settings, error) {
	settings := vault.Settings{
		Format: trail.Format, Trail: trail.NewID(), CreatedAt: time.Now().UTC().Truncate(time.Second),
		Issuer: cmp.Or(o.Issuer, DefaultIssuer), Holder: o.Holder, MoreHolders: o.MoreHolders,
		CheckpointOnly: o.CheckpointOnly, PublicActors: o.PublicActors, ChainID: o.ChainID,
	}
	rand.Read(settings.PseudonymKey[:])
	switch {
	case o.Vault == "":
		return settings, errors.New("name the vault's folder with --vault")
	case len(o.Issuer)+len(o.Reason)+len(o.Registry) > maxSettingLength:
		return settings, fmt.Errorf("--issuer, --reason and --registry may have %d bytes in all", maxSettingLength)
	case o.ChainID < 0:
		return settings, errors.New("--chain-id must be a positive number")
	case (o.Continues == "") != (o.Reason == ""):
		return settings, errors.New("--continues and --reason go together: name the old trail, and say why it ended")
	case o.Continues != "":
		id, err := trail.ParseID(o.Continues)
		if err != nil {
			return settings, fmt.Errorf("--continues: %w", err)
		}
		settings.Continues = &vault.Break{Trail: id, Reason: o.Reason}
	}
	return settings, trail.CheckHolders(append([]seal.PublicKey{o.Holder}, o.MoreHolders...))
}

// prepareRegistry checks a URL or makes a file, and returns the address to store.
func prepareRegistry(address, vaultPath string) (string, error) {
	if !registry.IsFile(address) {
		// A vault never changes its registry, so refuse one that no key could be sent to.
		remote, err := registry.Open(address, registry.Options{APIKey: "any"})
		if err != nil {
			return "", err
		}
		return address, remote.Writable()
	}
	if err := disk.Make(filepath.Dir(address)); err != nil {
		return "", err
	}
	if err := registry.Create(address); err != nil {
		return "", err
	}
	if address == vaultPath+".registry" {
		return "../" + filepath.Base(address), nil // so that the two can move together
	}
	return filepath.Abs(address)
}

// holderIn returns the public half of the key in a file. It keeps a key that is there.
func holderIn(path string) (seal.PublicKey, error) {
	if err := disk.Make(filepath.Dir(path)); err != nil {
		return seal.PublicKey{}, err
	}
	key, err := keyfile.Create(path)
	if errors.Is(err, fs.ErrExist) {
		key, err = keyfile.Read(path)
	}
	if err != nil {
		return seal.PublicKey{}, err
	}
	return key.Public(), nil
}

// sameRegistry reports whether two addresses name one registry.
func sameRegistry(a, b string) bool {
	if !registry.IsFile(a) {
		return filepath.Clean(a) == filepath.Clean(b) // a final slash makes no difference
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
