// Release builds an archive of trailctl for each platform, and their checksums, into dist/.
//
//	go run ./internal/release VERSION [OS/ARCH...]
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

// shipped goes into every archive, beside the binary.
var shipped = []string{"README.md", "README.ja.md", "CHANGELOG.md", "LICENSE", "docs", "examples"}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: go run ./internal/release VERSION [OS/ARCH...]")
	}
	if len(os.Args) > 2 {
		platforms = os.Args[2:]
	}
	if err := release(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func release(version string) error {
	if err := os.MkdirAll("dist", 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, platform := range platforms {
		system, arch, _ := strings.Cut(platform, "/")
		name, archive, err := pack(version, system, arch)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join("dist", name), archive, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
		log.Print(filepath.Join("dist", name))
	}
	return os.WriteFile(filepath.Join("dist", "SHA256SUMS"), sums.Bytes(), 0o644)
}

func pack(version, system, arch string) (name string, archive []byte, err error) {
	stage, err := os.MkdirTemp("", "trailctl-release")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stage)
	name = fmt.Sprintf("trailctl-%s-%s-%s", version, system, arch)
	folder := filepath.Join(stage, name)
	if err := errors.Join(copyShipped(folder), build(folder, version, system, arch)); err != nil {
		return "", nil, err
	}
	var out bytes.Buffer
	if system == "windows" {
		w := zip.NewWriter(&out)
		err = errors.Join(w.AddFS(os.DirFS(stage)), w.Close())
		return name + ".zip", out.Bytes(), err
	}
	compressed := gzip.NewWriter(&out)
	w := tar.NewWriter(compressed)
	err = errors.Join(w.AddFS(os.DirFS(stage)), w.Close(), compressed.Close())
	return name + ".tar.gz", out.Bytes(), err
}

func copyShipped(folder string) error {
	for _, top := range shipped {
		err := fs.WalkDir(os.DirFS("."), top, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			to := filepath.Join(folder, path)
			return errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, content, 0o644))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// compilers has Debian's C compiler for each platform that it has one for.
var compilers = map[string]string{
	"linux/amd64":   "x86_64-linux-gnu-gcc",
	"linux/arm64":   "aarch64-linux-gnu-gcc",
	"windows/amd64": "x86_64-w64-mingw32-gcc",
}

// build uses cgo, and so constant-time ECDH, wherever it can. Such a binary is static, and needs no C library.
func build(folder, version, system, arch string) error {
	platform := system + "/" + arch
	link := "-s -w -X trailctl/internal/version.release=" + version
	env := []string{"GOOS=" + system, "GOARCH=" + arch}
	args := []string{"build", "-trimpath", "-o", folder + string(filepath.Separator)}
	switch compiler, known := compilers[platform]; {
	case known:
		if _, err := exec.LookPath(compiler); err != nil {
			return fmt.Errorf("%w; install it, or name only other platforms", err)
		}
		link += " -linkmode external -extldflags -static"
		env = append(env, "CGO_ENABLED=1", "CC="+compiler)
		args = append(args, "-tags", "netgo,osusergo")
	case platform == runtime.GOOS+"/"+runtime.GOARCH:
		env = append(env, "CGO_ENABLED=1")
	default:
		env = append(env, "CGO_ENABLED=0")
	}
	cmd := exec.Command("go", append(args, "-ldflags", link, "./cmd/trailctl")...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	return cmd.Run()
}
