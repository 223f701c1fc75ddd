package testnet

import (
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/net/websocket"
)

// echo repeats the request's credential in a header and in the body, as a
// careless service would. The body may come ?as=gzip or ?as=pieces.
func echo(w http.ResponseWriter, r *http.Request) {
	credential := r.Header.Get("Authorization")
	w.Header().Set("X-Echo", credential)
	w.Header().Set("Content-Type", "text/plain")
	body := "you sent " + credential + "\n"
	switch r.FormValue("as") {
	case "gzip":
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		defer packed.Close()
		fmt.Fprint(packed, body)
	case "pieces":
		for i := range len(body) {
			if send(w, body[i:i+1]) != nil {
				return
			}
			time.Sleep(time.Millisecond) // so that the reader gets them apart
		}
	default:
		fmt.Fprint(w, body)
	}
}

// echoFrames sends the handshake's credential, and then each message back.
func echoFrames(conn *websocket.Conn) {
	message := "you sent " + conn.Request().Header.Get("Authorization")
	for websocket.Message.Send(conn, message) == nil {
		if websocket.Message.Receive(conn, &message) != nil {
			return
		}
	}
}

// digest answers as sha256sum would, given the request's body.
func digest(w http.ResponseWriter, r *http.Request) {
	hash := sha256.New()
	if _, err := io.Copy(hash, r.Body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	fmt.Fprintf(w, "%x  -\n", hash.Sum(nil))
}
