package vault

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trailctl/internal/trail"
)

// This file tells a replica from a vault, so that no command writes to one.

const (
	// S3Scheme starts the address of a replica in a bucket.
	S3Scheme = "s3://"
	// ReplicaRuns is the folder in which a replica has a trail's runs.
	ReplicaRuns = "checkpoints"
)

// ErrReplica is Open's error for the address of a replica.
var ErrReplica = errors.New("that is a replica, which can only be read")

func refuseReplica(address string) error {
	if !strings.HasPrefix(address, S3Scheme) && !isReplicaFolder(address) {
		return nil
	}
	return fmt.Errorf("%s: %w; give --vault the vault's folder, or make one with trailctl restore", address, ErrReplica)
}

func isReplicaFolder(folder string) bool {
	has := func(names ...string) bool {
		_, err := os.Lstat(filepath.Join(folder, filepath.Join(names...)))
		return err == nil
	}
	isTrail := func(name string) bool {
		_, err := trail.ParseID(name)
		return err == nil
	}
	if has(settingsFile) || has(runsDir) {
		return false
	}
	entries, _ := os.ReadDir(folder)
	return isTrail(filepath.Base(folder)) && has(ReplicaRuns) ||
		slices.ContainsFunc(entries, func(e os.DirEntry) bool { return isTrail(e.Name()) && has(e.Name(), ReplicaRuns) })
}
