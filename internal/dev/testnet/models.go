package testnet

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// A Call is a request to the mock of a model's API, with the credentials that
// came with it.
type Call struct {
	Path          string
	APIKey        string // the X-Api-Key header
	Authorization string
}

// ModelAPIs mocks Anthropic's, OpenAI's and Google's APIs. Other paths get 404, the one
// answer that costs the clients no retries.
func (n *Network) ModelAPIs() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/messages", messages)
	mux.HandleFunc("POST /v1/responses", responses)
	mux.HandleFunc("GET /v1/responses", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUpgradeRequired) // Codex gives up its WebSocket at once
	})
	mux.HandleFunc("GET /fingerprint", fingerprint)
	mux.HandleFunc("GET /unauthorized", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.calls.add(Call{Path: r.URL.Path, APIKey: r.Header.Get("X-Api-Key"), Authorization: r.Header.Get("Authorization")})
		body, err := decodedBody(r)
		n.transcripts.add(transcript(r, body))
		if err != nil {
			refuse(w, err)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		if prompt, ok := promptOf(r, body); ok {
			n.prompts.add(prompt)
		}
		// Gateways and cloud providers put a path of their own in front.
		switch post := r.Method == http.MethodPost; {
		case post && strings.HasSuffix(r.URL.Path, "/v1/messages"):
			r.URL.Path = "/v1/messages"
		case strings.HasSuffix(r.URL.Path, "/responses"):
			r.URL.Path = "/v1/responses"
		case post && strings.HasSuffix(r.URL.Path, geminiStream):
			generate(w, r)
			return
		case post && modelInPath.MatchString(r.URL.Path):
			refuse(w, errors.New("the mock does not speak this provider's protocol"))
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// A Prompt is where a request for a model's turn went, and on whose account.
type Prompt struct {
	Host       string
	Credential string // without its scheme; several are joined by spaces
	Model      string
}

// modelInPath matches Bedrock's and Vertex AI's requests.
var modelInPath = regexp.MustCompile(`/models?/(.+)(?:/invoke|/invoke-with-response-stream|:rawPredict|:streamRawPredict|` + geminiStream + `)$`)

const geminiStream = ":streamGenerateContent"

// promptOf leaves out a client's probes, which do not stream, and Claude Code's request
// for a title, which offers no tools and races with the prompt.
func promptOf(r *http.Request, body []byte) (Prompt, bool) {
	var request struct {
		Model           string
		Stream          bool
		Messages, Tools []json.RawMessage
	}
	if json.Unmarshal(body, &request) != nil || len(request.Messages) > 0 && len(request.Tools) == 0 {
		return Prompt{}, false
	}
	if !request.Stream && !strings.HasSuffix(r.URL.Path, "-stream") && !strings.HasSuffix(r.URL.Path, geminiStream) {
		return Prompt{}, false
	}
	if match := modelInPath.FindStringSubmatch(r.URL.Path); match != nil {
		request.Model = match[1]
	}
	authorization := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if scope, ok := strings.CutPrefix(authorization, "AWS4-HMAC-SHA256 Credential="); ok {
		authorization, _, _ = strings.Cut(scope, "/") // the key's ID
	}
	credentials := strings.Fields(authorization + " " + r.Header.Get("X-Api-Key") + " " + r.Header.Get("Api-Key") + " " + r.Header.Get("X-Goog-Api-Key"))
	return Prompt{r.Host, strings.Join(slices.Compact(credentials), " "), request.Model}, true
}

// fingerprint lets a client that holds a placeholder see the value behind it change.
func fingerprint(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(r.Header.Get("Authorization"))))
}

// decodedBody fails on an encoding that it cannot undo, in which a key could hide.
func decodedBody(r *http.Request) ([]byte, error) {
	switch encoding := r.Header.Get("Content-Encoding"); encoding {
	case "":
		return io.ReadAll(r.Body)
	case "gzip":
		body, err := gzip.NewReader(r.Body)
		if err != nil {
			return nil, err
		}
		return io.ReadAll(body)
	default:
		return nil, fmt.Errorf("the mock cannot decode %q", encoding)
	}
}

// transcript is all of a request but the credentials of its [Call].
func transcript(r *http.Request, body []byte) string {
	var text strings.Builder
	fmt.Fprintln(&text, r.Method, r.RequestURI)
	_ = r.Header.WriteSubset(&text, map[string]bool{"X-Api-Key": true, "Authorization": true}) // a Builder never fails
	text.Write(body)
	return text.String()
}

// refuse answers 402, which stops a client and shows the message. Claude Code
// would retry a 400 with other models.
func refuse(w http.ResponseWriter, err error) {
	fail(w, http.StatusPaymentRequired, err.Error())
}

func fail(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"type":"error","error":{"type":"invalid_request_error","message":%s}}`, quote(message))
}

// An eventStream is server-sent events, each a JSON object that names its type.
type eventStream struct{ strings.Builder }

// add takes the object's other fields, each after a comma.
func (s *eventStream) add(name, fields string) {
	fmt.Fprintf(s, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", name, fields)
}
