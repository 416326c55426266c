package recorder

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const sessionHeader = "Mcp-Session-Id"

var (
	// secretName fits the headers and claims that hold something to sign in with.
	secretName = regexp.MustCompile(`(?i)authorization|cookie|token|secret|passw|credential|session|signature|assertion|jwt|bearer|keys?$|key[-_]|(^|[-_])(auth|authentication|sid)$`)
	// secretValue fits a JWT, and what has the scheme of an Authorization header.
	secretValue = regexp.MustCompile(`eyJ[\w-]+\.[\w-]*\.|^(?i:bearer|basic|dpop) \S+$`)
	headerName  = regexp.MustCompile(`^[\w.-]+$`)
)

// An ActorSource says where a request names its caller. The zero value finds none.
type ActorSource struct{ header, claim string }

// ParseActorSource reads header:NAME or jwt:CLAIM.
func ParseActorSource(text string) (ActorSource, error) {
	switch kind, name, _ := strings.Cut(text, ":"); {
	case (kind != "header" || !headerName.MatchString(name)) && (kind != "jwt" || name == ""):
		return ActorSource{}, fmt.Errorf("%q is neither header:NAME nor jwt:CLAIM", text)
	case secretName.MatchString(name):
		return ActorSource{}, fmt.Errorf("%q may hold a credential, which is never logged; use one that names the caller, such as jwt:sub", name)
	case kind == "jwt":
		return ActorSource{claim: name}, nil
	default:
		return ActorSource{header: name}, nil
	}
}

// of returns the caller, or "". A credential that stands there all the same leaves only a fingerprint.
func (a ActorSource) of(h http.Header) string {
	actor := strings.Join(h.Values(a.header), ", ") // a forged value must not hide a gateway's
	if a.claim != "" {
		actor = claim(token(h.Get("Authorization")), a.claim)
	}
	if actor != "" && (secretValue.MatchString(actor) || slices.Contains(secretsIn(h), actor)) {
		digest := sha256.Sum256([]byte(actor))
		return fmt.Sprintf("sha256:%x", digest[:16])
	}
	return actor
}

// token returns a header's value without its scheme.
func token(value string) string { return value[strings.LastIndexByte(value, ' ')+1:] }

// claim reads a JWT, and does not verify it.
func claim(jwt, name string) string {
	parts := strings.SplitN(jwt, ".", 4)
	if len(parts) != 3 {
		return ""
	}
	claims, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if value := member(gjson.ParseBytes(claims), name); err == nil && (value.Type == gjson.String || value.Type == gjson.Number) {
		return value.String()
	}
	return ""
}

// secretsIn returns the credentials in a request's headers.
func secretsIn(h http.Header) (secrets []string) {
	for name, values := range h {
		if secretName.MatchString(name) {
			for _, value := range values {
				secrets = append(secrets, token(value))
			}
		}
	}
	return secrets
}

// quotesSecret reports whether a text has something that may be the request's credential.
func quotesSecret(text []byte, r *http.Request) bool {
	secrets := secretsIn(r.Header)
	for _, cookie := range r.Cookies() {
		secrets = append(secrets, cookie.Value)
	}
	for _, values := range r.URL.Query() {
		secrets = append(secrets, values...)
	}
	return slices.ContainsFunc(secrets, func(s string) bool { return s != "" && bytes.Contains(text, []byte(s)) })
}
