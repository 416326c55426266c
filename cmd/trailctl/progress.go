package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A progress shows one stage of long work at a time, on a terminal only.
type progress struct {
	stage string
	bar   *progressbar.ProgressBar
}

// bytes shows how much of a stage's input has been read. A total of -1 is unknown.
func (p *progress) bytes(stage string, done, total int64) {
	p.show(stage, done, total, progressbar.OptionShowBytes(true))
}

// calls shows how many of a stage's calls are done.
func (p *progress) calls(stage string, done, total int64) {
	p.show(stage, done, total, progressbar.OptionShowIts())
}

func (p *progress) show(stage string, done, total int64, rate progressbar.Option) {
	if stage != p.stage {
		p.clear()
		p.stage = stage
		if total != 0 && term.IsTerminal(int(os.Stderr.Fd())) {
			p.bar = progressbar.NewOptions64(total, rate,
				progressbar.OptionSetDescription(stage),
				progressbar.OptionSetWriter(os.Stderr),
				progressbar.OptionSetItsString("calls"),
				progressbar.OptionSetWidth(20),
				progressbar.OptionThrottle(100*time.Millisecond),
				progressbar.OptionClearOnFinish())
		}
	}
	if p.bar != nil {
		_ = p.bar.Set64(done) // a bar that cannot be drawn harms no result
	}
}

// clear removes the bar, so that other output can follow.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
	*p = progress{}
}
