//go:build linux

package main

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	loadCommand = "load"

	clients     = 16
	idleTunnels = 2000
	batchSize   = 100
)

// A workload is what the client is to do.
type workload struct {
	Work        string // a key of works
	Time        time.Duration
	Unproxied   bool // ignore the proxy variables
	Intercepted bool // demand a certificate from sbx
}

// encode gives one word, which survives srt's shell.
func (load workload) encode() string {
	text, _ := json.Marshal(load)
	return hex.EncodeToString(text)
}

// An outcome is the client's report.
type outcome struct {
	Value    float64
	Worst    float64 // of the times whose median is Value
	Requests int     // that a log must have

	stderr string // what the command printed; added by the testbed
}

var works = map[string]func(workload, dialer) (outcome, error){
	"tunnels":  openTunnels,
	"plain":    sendPlainRequests,
	"download": download,
	"idle":     holdTunnels,
	"batch":    sendBatch,
	"await":    awaitHost,
	"request":  timeRequests,
	"events":   timeEvents,
	"crowded":  timeCrowdedEvents,
}

// generateLoad is the client's main function. Any wrong reply fails it.
func generateLoad(word string) error {
	var load workload
	text, err := hex.DecodeString(word)
	if err != nil || json.Unmarshal(text, &load) != nil || works[load.Work] == nil {
		return fmt.Errorf("%q is not a job", word)
	}
	d, err := newDialer(load.Unproxied)
	if err != nil {
		return err
	}
	debug.SetGCPercent(800)
	result, err := works[load.Work](load, d)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// pause waits while the testbed runs a [pauseHook].
func pause() error {
	fmt.Println("{}")
	_, err := os.Stdin.Read(make([]byte, 1))
	return err
}

// rate is the steps that the clients take in a second, after a fifth of the time to warm up.
func rate(length time.Duration, newClient func() (step func() error)) (outcome, error) {
	var steps atomic.Int64
	var stop atomic.Bool
	var group errgroup.Group
	for range clients {
		group.Go(func() error {
			for step := newClient(); !stop.Load(); steps.Add(1) {
				if err := step(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	time.Sleep(length / 5)
	start, before := time.Now(), steps.Load()
	time.Sleep(length)
	for deadline := start.Add(10 * time.Second); steps.Load() == before && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond) // a rate of zero has no ratio
	}
	perSecond := float64(steps.Load()-before) / time.Since(start).Seconds()
	stop.Store(true)
	err := group.Wait()
	return outcome{Value: perSecond, Requests: int(steps.Load())}, err
}

func openTunnels(load workload, d dialer) (outcome, error) {
	step := tunnelClient(d)
	return rate(load.Time, func() func() error { return step })
}

// tunnelClient sends a real ClientHello, so that sbx checks the server name.
func tunnelClient(d dialer) func() error {
	hello := clientHello()
	return func() error {
		l, err := d.tunnel(helloOrigin)
		if err != nil {
			return err
		}
		defer l.Close()
		if _, err := l.Write(hello); err != nil {
			return err
		}
		if err := l.expect(pong); err != nil {
			return err
		}
		if _, err := l.r.ReadByte(); err != io.EOF {
			return errors.Join(errors.New("the tunnel did not end with the origin's close"), err)
		}
		return nil
	}
}

func sendPlainRequests(load workload, d dialer) (outcome, error) {
	return rate(load.Time, func() func() error { return plainClient(d) })
}

// plainClient fetches the page, on one connection for as long as the proxy keeps it.
func plainClient(d dialer) func() error {
	request := get("http://"+plainOrigin+"/page", plainOrigin, d.credentials)
	var l bufferedConn
	return func() (err error) {
		for {
			reused := l.Conn != nil
			if !reused {
				if l, err = d.dial(plainOrigin); err != nil {
					return err
				}
			}
			h, err := l.ask(request)
			if err == nil {
				err = l.expect(page)
			}
			if err != nil || h.closes {
				l.Close()
				l = bufferedConn{}
			}
			if !reused || !hungUp(err) { // tinyproxy closes without saying so
				return err
			}
		}
	}
}

// sendBatch pauses, and then takes turns with plain requests and tunnels.
func sendBatch(_ workload, d dialer) (outcome, error) {
	steps := []func() error{plainClient(d), tunnelClient(d)}
	err := pause()
	for i := 0; i < batchSize && err == nil; i++ {
		err = steps[i%len(steps)]()
	}
	return outcome{Requests: batchSize}, err
}

// download reads one endless response, and reports MB/s.
func download(load workload, d dialer) (outcome, error) {
	l, err := d.tunnel(host + ":80")
	if err != nil {
		return outcome{}, err
	}
	defer l.Close()
	if _, err := l.ask(get(fmt.Sprint("/bytes/", int64(1)<<50), host, "")); err != nil {
		return outcome{}, err
	}
	block, zeros := make([]byte, 256<<10), make([]byte, 4<<10)
	total, start := 0, time.Now()
	for time.Since(start) < load.Time {
		n, err := l.r.Read(block)
		if err != nil {
			return outcome{}, err
		}
		for piece := range slices.Chunk(block[:n], len(zeros)) {
			if !bytes.Equal(piece, zeros[:len(piece)]) {
				return outcome{}, errors.New("the download is damaged")
			}
		}
		total += n
	}
	return outcome{Value: float64(total) / 1e6 / time.Since(start).Seconds(), Requests: 1}, nil
}

// holdTunnels pauses before and after it opens the tunnels. Each carries a TLS
// handshake and a request, and another request after the pause to show that it lived.
func holdTunnels(_ workload, d dialer) (outcome, error) {
	config, err := trust(false)
	if err != nil {
		return outcome{}, err
	}
	config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	links := make([]bufferedConn, idleTunnels)
	for range 2 {
		if err := pause(); err != nil {
			return outcome{}, err
		}
		var group errgroup.Group
		group.SetLimit(clients)
		for i := range links {
			group.Go(func() (err error) {
				if links[i].Conn == nil {
					if links[i], err = d.secure(config); err != nil {
						return err
					}
				}
				return links[i].greet("")
			})
		}
		if err := group.Wait(); err != nil {
			return outcome{}, err
		}
	}
	return outcome{Requests: len(links)}, nil
}

// greet fetches the front page of the closed network's origin.
func (l bufferedConn) greet(headers string) error {
	if _, err := l.Write(get("/", host, headers)); err != nil {
		return err
	}
	response, err := http.ReadResponse(l.r, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && string(body) != "hello from "+host+"\n" {
		err = fmt.Errorf("the reply is %s: %q", response.Status, body)
	}
	return err
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
