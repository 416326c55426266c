package registry

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"

	"trailctl/internal/lemma"
	"trailctl/seal"
)

// The bounds on a request. The SDK sends every leaf of a document, at 69 bytes each.
const (
	maxBody  = 8 << 20
	maxField = 1 << 10
)

// A handler answers Lemma's two document routes from a File.
type handler struct {
	file   *File
	apiKey string
	warnf  func(format string, args ...any)
}

// Handler returns Lemma's two document routes. Writes must carry apiKey; if it
// is empty, none is accepted. The file's errors go to warnf.
func Handler(file *File, apiKey string, warnf func(format string, args ...any)) http.Handler {
	s := handler{file, apiKey, warnf}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+lemma.DocumentsPath, s.register)
	mux.HandleFunc("GET "+lemma.DocumentsPath+"/{docHash}", s.lookup)
	mux.HandleFunc(lemma.DocumentsPath, methodNotAllowed(http.MethodPost))
	mux.HandleFunc(lemma.DocumentsPath+"/{docHash}", methodNotAllowed(http.MethodGet))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fail(w, http.StatusNotFound, "No such route") })
	return mux
}

func methodNotAllowed(allowed string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Allow", allowed)
		fail(w, http.StatusMethodNotAllowed, "Method not allowed")
	}
}

func (s handler) register(w http.ResponseWriter, r *http.Request) {
	if !s.authorized(r) {
		fail(w, http.StatusUnauthorized, "Missing or wrong API key")
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		fail(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("The body is over the limit of %d MiB", maxBody>>20))
		return
	} else if err != nil {
		fail(w, http.StatusRequestTimeout, "The body did not arrive in time")
		return
	}
	document, err := parseRegistration(body)
	if err != nil {
		fail(w, http.StatusBadRequest, err.Error())
		return
	}
	// Other clients' writes share the transaction, so this client's leaving must not end it.
	if err := s.file.store(context.WithoutCancel(r.Context()), document); err != nil {
		s.fileFailed(w, err)
		return
	}
	reply(w, http.StatusOK, lemma.Acknowledgement{Status: lemma.Registered, DocHash: document.docHash.String()})
}

func (s handler) authorized(r *http.Request) bool {
	got, want := sha256.Sum256([]byte(r.Header.Get(lemma.KeyHeader))), sha256.Sum256([]byte(s.apiKey))
	return s.apiKey != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func parseRegistration(body []byte) (storedDocument, error) {
	var r lemma.Registration
	if err := json.Unmarshal(body, &r); err != nil {
		return storedDocument{}, errors.New("the body is not a document in JSON")
	}
	docHash, err := seal.ParseDocHash(r.DocHash)
	if err != nil {
		return storedDocument{}, errors.New("docHash must be 0x and 64 hex digits")
	}
	for _, field := range []struct{ name, value string }{
		{"schema", r.Schema}, {"cid", r.CID}, {"issuerId", r.Issuer}, {"subjectId", r.Subject},
		{"commitments.scheme", r.Commitments.Scheme}, {"commitments.root", r.Commitments.Root},
	} {
		if field.value == "" || len(field.value) > maxField {
			return storedDocument{}, fmt.Errorf("%s must have 1 to %d bytes", field.name, maxField)
		}
	}
	return newStoredDocument(docHash, r), nil
}

func (s handler) lookup(w http.ResponseWriter, r *http.Request) {
	var listing lemma.Listing
	docHash, err := seal.ParseDocHash(r.PathValue("docHash"))
	if err != nil {
		err = lemma.ErrNotFound
	} else {
		listing, err = s.file.listing(r.Context(), docHash)
	}
	switch {
	case errors.Is(err, lemma.ErrNotFound):
		fail(w, http.StatusNotFound, "Document not found")
	case err != nil:
		s.fileFailed(w, err)
	default:
		reply(w, http.StatusOK, listing)
	}
}

func (s handler) fileFailed(w http.ResponseWriter, err error) {
	s.warnf("%v", err)
	fail(w, http.StatusInternalServerError, "The registry's file failed; see the server's log")
}

func fail(w http.ResponseWriter, status int, message string) {
	reply(w, status, lemma.Failure{Error: message})
}

func reply[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body) // it fails only if the client has gone
}
