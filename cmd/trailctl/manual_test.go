package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"trailctl/internal/sdktest"
)

const project = "../.."

func pages(t *testing.T) map[string]string {
	top, _ := filepath.Glob(project + "/*.md")
	below, _ := filepath.Glob(project + "/[de]*/*.md")
	pages := map[string]string{}
	for _, path := range append(top, below...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[filepath.ToSlash(path)] = string(text)
	}
	if len(pages) < 10 {
		t.Fatalf("found only %d pages", len(pages))
	}
	return pages
}

// Each page's sh blocks run in order in a new folder, and then its sql blocks.
// A command that ends with "# exit N" must exit so.
func TestManualRuns(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	if runtime.GOOS == "windows" {
		t.Skip("needs bash")
	}
	blocks := regexp.MustCompile("(?ms)^```(sh|sql)\n(.*?)^```")
	expected := regexp.MustCompile(`(?m) +# exit (\d)$`)
	for path, page := range pages(t) {
		t.Run(strings.TrimPrefix(path, project+"/"), func(t *testing.T) {
			l := newLab(t)
			dir := l.TempDir()
			l.check(os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(project+"/examples")))
			code := map[string]string{}
			for _, block := range blocks.FindAllStringSubmatch(page, -1) {
				code[block[1]] += block[2]
			}
			// The test's binary stands in for the one that "go run" would build.
			// The READMEs leave out the comment on the exit code, which zsh would take for arguments.
			script := strings.NewReplacer("go run ./cmd/trailctl", "trailctl", "\ngo test ./...", " # exit 1").Replace(code["sh"])
			run := func(cmd *exec.Cmd) string {
				cmd.Dir, cmd.Env = dir, append(os.Environ(), "LEMMA_API_KEY=")
				output, err := cmd.CombinedOutput()
				if err != nil {
					t.Fatalf("%v\n%s", err, output)
				}
				return string(output)
			}
			run(exec.Command("bash", "-exo", "pipefail", "-c", expected.ReplaceAllString(script, ` && exit 99 || test $$? = $1`)))
			for query := range strings.SplitSeq(code["sql"], ";") {
				if strings.TrimSpace(query) != "" && len(run(exec.Command(sdktest.Tool(t, "duckdb"), "-bail", "-csv", "-noheader", "-c", query))) == 0 {
					t.Errorf("no rows from %s", query)
				}
			}
		})
	}
}

func TestManualLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	anchor := strings.NewReplacer(" ", "-", "`", "", "'", "", ",", "", ".", "", ":", "")
	for path, page := range all {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(page, -1) {
			target := filepath.Join(filepath.Dir(path), link[1])
			if link[1] == "" {
				target = path
			}
			_, err := os.Stat(target)
			if err != nil || link[2] != "" && !strings.Contains(anchor.Replace(strings.ToLower(all[filepath.ToSlash(target)])), "#-"+link[2]+"\n") {
				t.Errorf("%s: %s leads nowhere", path, link[0])
			}
		}
	}
}

func TestEveryCommandIsExplained(t *testing.T) {
	reference := pages(t)[project+"/docs/commands.md"]
	var check func([]*cli.Command)
	check = func(commands []*cli.Command) {
		for _, command := range commands {
			check(command.Subcommands)
			if len(command.Subcommands) == 0 && (!strings.Contains(command.Description, "Example") || !strings.Contains(command.Description, "Exit codes:")) {
				t.Errorf("the help of %s lacks an example or its exit codes", command.Name)
			}
			for _, flag := range command.Flags {
				if name := flag.Names()[0]; !regexp.MustCompile("--" + name + "[ `]").MatchString(reference) {
					t.Errorf("docs/commands.md lacks --%s of %s", name, command.Name)
				}
			}
		}
	}
	check(newApp().Commands)
}
