//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	secretVariable = "BENCH_TOKEN"
	secretSetting  = secretVariable + "=made-up-secret-of-a-usual-length-0123456789"
	awaitedHost    = "b.test"
)

func microseconds(d time.Duration) float64 { return d.Seconds() * 1e6 }

// openTimed has one TLS connection, and the header with a secret's placeholder if there is one.
func openTimed(load workload, d dialer) (l bufferedConn, headers string, err error) {
	config, err := trust(load.Intercepted)
	if err != nil {
		return l, "", err
	}
	if token := os.Getenv(secretVariable); token != "" {
		headers = "Authorization: Bearer " + token + "\r\n"
	}
	l, err = d.secure(config)
	return l, headers, err
}

// timeRequests reports the median µs of one request after another.
func timeRequests(load workload, d dialer) (outcome, error) {
	l, headers, err := openTimed(load, d)
	if err != nil {
		return outcome{}, err
	}
	defer l.Close()
	var times []float64
	for begin := time.Now(); len(times) == 0 || time.Since(begin) < load.Time/2; {
		start := time.Now()
		if err := l.greet(headers); err != nil {
			return outcome{}, err
		}
		times = append(times, microseconds(time.Since(start)))
	}
	result := outcome{Value: median(times), Requests: 1}
	if load.Intercepted {
		result.Requests += len(times)
	}
	return result, nil
}

// timeEvents reports the median µs from an event's writing to its arrival.
func timeEvents(load workload, d dialer) (outcome, error) {
	l, headers, err := openTimed(load, d)
	if err != nil {
		return outcome{}, err
	}
	defer l.Close()
	if _, err := l.Write(get("/clock", host, headers)); err != nil {
		return outcome{}, err
	}
	response, err := http.ReadResponse(l.r, nil) //nolint:bodyclose // that would read it to its end, and it has none
	if err != nil {
		return outcome{}, err
	}
	var times []float64
	events := bufio.NewScanner(response.Body)
	for begin := time.Now(); len(times) == 0 || time.Since(begin) < load.Time/2; {
		// An event is whole only with its empty line.
		events.Scan()
		data := events.Text()
		sent, err := strconv.ParseInt(strings.TrimPrefix(data, "data: "), 10, 64)
		if err != nil || !events.Scan() {
			return outcome{}, errors.Join(fmt.Errorf("%s: %q is not an event", response.Status, data), events.Err())
		}
		times = append(times, microseconds(time.Since(time.Unix(0, sent))))
	}
	return outcome{Value: median(times), Worst: slices.Max(times), Requests: 1}, nil
}

// timeCrowdedEvents is timeEvents in the middle of a download.
func timeCrowdedEvents(load workload, d dialer) (outcome, error) {
	var downloading errgroup.Group
	downloading.Go(func() error {
		_, err := download(load, d)
		return err
	})
	time.Sleep(load.Time / 4)
	result, err := timeEvents(load, d)
	result.Requests++
	return result, errors.Join(err, downloading.Wait())
}

// awaitHost pauses once it has been refused, and then reports when it first
// got through, in µs since 1970.
func awaitHost(_ workload, d dialer) (outcome, error) {
	try := func() error {
		l, err := d.tunnel(awaitedHost + ":80")
		if err == nil {
			l.Close()
		}
		return err
	}
	if try() == nil {
		return outcome{}, errors.New(awaitedHost + " is allowed too soon")
	}
	if err := pause(); err != nil {
		return outcome{}, err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return outcome{Value: float64(time.Now().UnixMicro()), Requests: 1}, err
		}
	}
}
