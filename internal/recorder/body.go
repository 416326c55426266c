package recorder

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// encodingOf returns how a body is compressed, or "".
func encodingOf(h http.Header) string {
	if encoding := strings.ToLower(strings.Join(h.Values("Content-Encoding"), ",")); encoding != "identity" {
		return encoding
	}
	return ""
}

func decompress(encoding string, r io.Reader) (io.ReadCloser, error) {
	switch encoding {
	case "gzip", "x-gzip":
		return gzip.NewReader(r)
	case "deflate":
		return zlib.NewReader(r)
	case "br":
		return io.NopCloser(brotli.NewReader(r)), nil
	case "zstd":
		const httpWindow = 8 << 20 // RFC 9659
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(httpWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, fmt.Errorf("unknown Content-Encoding %q", encoding)
}

// A tappedBody shows what is read from it to a watcher.
type tappedBody struct {
	io.Reader
	close func() error
}

func (b tappedBody) Close() error { return b.close() }

// tap returns the same bytes as body, and shows them decompressed to watcher,
// which has seen them all when Close returns. What cannot be decompressed still passes.
func tap(body io.ReadCloser, encoding string, watcher io.Writer) io.ReadCloser {
	if encoding == "" {
		return tappedBody{io.TeeReader(body, watcher), body.Close}
	}
	reader, writer := io.Pipe()
	seen := make(chan struct{})
	go func() {
		defer close(seen)
		if plain, err := decompress(encoding, reader); err == nil {
			_, _ = io.Copy(watcher, plain) // a call whose response is unreadable ends as unknown
			plain.Close()
		}
		_, _ = io.Copy(io.Discard, reader)
	}()
	return tappedBody{io.TeeReader(body, writer), func() error {
		writer.Close()
		<-seen
		return body.Close()
	}}
}
