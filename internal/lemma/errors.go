package lemma

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"trailctl/internal/terminal"
)

// A StatusError is a reply whose status is not 2xx.
type StatusError struct {
	Code       int
	Message    string        // the registry's own words, safe to print; empty if the body was not its error form
	RetryAfter time.Duration // zero unless the reply asks for a pause
}

func (e *StatusError) Error() string {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code)))
	switch {
	case e.Code/100 == 3:
		return status + ": redirects are not followed; use the registry's final URL"
	case e.Message != "":
		return status + ": " + e.Message
	case e.Code == http.StatusNotFound:
		return status + ", but not in the registry's words; check the URL and any proxy"
	}
	return status
}

// saysNoDocument tells the registry's 404 from that of a proxy or of a wrong
// path, which may be JSON too but speaks of no document, or only quotes the path.
func (e *StatusError) saysNoDocument() bool {
	return e.Code == http.StatusNotFound && strings.Contains(strings.ToLower(e.Message), "document") &&
		!strings.Contains(e.Message, DocumentsPath)
}

func (c *Client) statusError(response *http.Response, body []byte) error {
	return &StatusError{
		Code:       response.StatusCode,
		Message:    c.printable(errorMessage(body)),
		RetryAfter: retryAfter(response.Header),
	}
}

// A Failure is the usual body of an error reply.
type Failure struct {
	Error string `json:"error"`
}

func errorMessage(body []byte) string {
	var plain Failure
	if json.Unmarshal(body, &plain) == nil {
		return plain.Error
	}
	var detailed struct {
		Error struct {
			Code    any    `json:"code"` // a string or a number
			Message string `json:"message"`
		} `json:"error"`
	}
	if json.Unmarshal(body, &detailed) != nil {
		return ""
	}
	if detailed.Error.Code == nil {
		return detailed.Error.Message
	}
	return fmt.Sprintf("%s (%v)", cmp.Or(detailed.Error.Message, "error"), detailed.Error.Code)
}

// retryAfter reads both forms of the header. A date is measured against the
// server's own clock where it gives one.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e9) * float64(time.Second))
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}

// A networkError hides the text of its cause, which can quote a malformed reply.
type networkError struct {
	text  string
	cause error
}

func (e *networkError) Error() string { return e.text }
func (e *networkError) Unwrap() error { return e.cause }

func (c *Client) networkError(cause error) error {
	return &networkError{c.printable(cause.Error()), cause}
}

// printable makes a server's text short, inert and free of the key, which an
// error page may echo.
func (c *Client) printable(text string) string {
	if c.key != "" {
		text = strings.ReplaceAll(text, c.key, "[API key]")
	}
	return terminal.Text(fmt.Sprintf("%.300s", text))
}
