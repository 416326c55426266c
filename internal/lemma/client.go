package lemma

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"trailctl/internal/version"
	"trailctl/seal"
)

// MaxReply is the most that is read of a reply's headers, and of its body.
const MaxReply = 64 << 10

// MaxConnections is how many requests a Client can have in flight without
// opening a connection for each.
const MaxConnections = 512

// A Client talks to one registry. It is safe for concurrent use.
type Client struct {
	base *url.URL
	key  string
	http *http.Client
}

// NewClient checks the base URL and sends nothing. Only Register needs the key.
func NewClient(base, key string) (*Client, error) {
	u, err := url.Parse(base)
	switch {
	case strings.ContainsAny(base, "@?#"): // not quoted, since that is where secrets go
		return nil, errors.New("a registry URL cannot have a user name, password, query or fragment; the API key goes in LEMMA_API_KEY")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, fmt.Errorf("registry %q is not a valid URL; write it as https://HOST[:PORT]", base)
	case strings.HasSuffix(strings.TrimRight(u.Path, "/"), DocumentsPath):
		return nil, fmt.Errorf("registry %q names a route; leave out %s", base, DocumentsPath)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = MaxConnections, MaxConnections
	transport.MaxResponseHeaderBytes = MaxReply
	return &Client{base: u, key: strings.TrimSpace(key), http: &http.Client{
		Transport: transport,
		// Go would forward the key, and another host's answer is not the registry's.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// DocumentURL returns where anyone can read a document's entry.
func DocumentURL(base string, docHash seal.DocHash) string {
	return documentsURL(base) + "/" + docHash.String()
}

func documentsURL(base string) string { return strings.TrimRight(base, "/") + DocumentsPath }

// Writable reports why Register could not work, without sending anything.
func (c *Client) Writable() error {
	switch {
	case c.base.Scheme == "http" && !isLoopback(c.base.Hostname()):
		return fmt.Errorf("the API key goes over plain HTTP only to loopback, not to %s; use an https:// registry", c.base.Host)
	case c.key == "":
		return fmt.Errorf("writing to %s needs an API key; set LEMMA_API_KEY", c.base)
	case strings.ContainsFunc(c.key, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("the API key holds a character that is not printable ASCII; correct LEMMA_API_KEY")
	}
	return nil
}

// isLoopback accepts only the spellings that Go never sends through a proxy.
func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// Register sends a document. Success does not prove that d's root is the stored
// one, because the registry ignores a second write to a docHash.
func (c *Client) Register(ctx context.Context, d Document) error {
	if err := c.Writable(); err != nil {
		return err
	}
	body, err := json.Marshal(d.Registration(), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, documentsURL(c.base.String()), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(KeyHeader, c.key)
	reply, err := c.send(request)
	if err != nil {
		return err
	}
	var ack Acknowledgement
	if json.Unmarshal(reply, &ack) != nil || !isDocHash(ack.DocHash, d.DocHash) {
		return errors.New("the reply does not name the document; is a proxy answering for the registry?")
	}
	return nil
}

// Lookup asks for a document, with no API key.
func (c *Client) Lookup(ctx context.Context, docHash seal.DocHash) (Entry, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, DocumentURL(c.base.String(), docHash), nil)
	if err != nil {
		return Entry{}, err
	}
	request.Header.Set("Cache-Control", "no-cache") // a cached 404 would hide a rollback
	reply, err := c.send(request)
	if refusal, ok := errors.AsType[*StatusError](err); ok && refusal.saysNoDocument() {
		return Entry{}, ErrNotFound
	} else if err != nil {
		return Entry{}, err
	}
	var listing Listing
	if json.Unmarshal(reply, &listing) != nil {
		return Entry{}, errors.New("the reply is not a document's entry; is a proxy answering for the registry?")
	}
	return listing.Entry(docHash)
}

// send returns the body of a 2xx reply.
func (c *Client) send(request *http.Request) ([]byte, error) {
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "trailctl/"+version.String())
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.networkError(errors.Unwrap(err)) // the wrapper only repeats the URL
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxReply+1))
	switch {
	case response.StatusCode/100 != 2:
		return nil, c.statusError(response, body)
	case err != nil:
		return nil, c.networkError(err)
	case len(body) > MaxReply:
		return nil, fmt.Errorf("the reply is longer than the limit of %d KiB", MaxReply>>10)
	}
	return body, nil
}
