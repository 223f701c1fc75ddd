package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
)

const (
	// acceptPause lets a shortage of descriptors pass.
	acceptPause = time.Second

	// linger lets a command that has had its last reply finish with it, before
	// the news of a stop ends its run.
	linger = 2 * time.Second
)

var errStopped = hint.With(errors.New("it was told to stop"), "start it again, and then the run")

// acceptRuns returns when the socket is closed and its last run is served.
func (s *Service) acceptRuns(ctx context.Context) {
	var runs sync.WaitGroup
	defer runs.Wait()
	for {
		control, err := s.socket.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			s.options.Warn(err)
			time.Sleep(acceptPause)
			continue
		}
		runs.Go(func() {
			defer control.Close()
			err := s.serveRun(ctx, control)
			if err != nil && !errors.Is(err, errStopped) && !isHangUp(err) {
				s.options.Warn(fmt.Errorf("cannot serve a run: %w", err))
			}
			_ = writeResult(control, err) // the run may be gone
		})
	}
}

// serveRun returns the last thing that the run is told: why it is refused, or,
// once its rows are committed, why it is served no longer.
func (s *Service) serveRun(ctx context.Context, control *net.UnixConn) error {
	client, attachment, err := s.greet(control)
	if err != nil {
		return err
	}
	defer attachment.Close()
	defer client.standIns.file.Close()
	recorder, err := s.log.JoinRun(client.Log, client.Run)
	if err != nil {
		return err
	}
	warn := func(err error) { s.options.Warn(fmt.Errorf("run %s: %w", client.Run, err)) }
	var rules func() *allowlists.Set
	if client.Mode != config.Off {
		watcher, err := allowlists.Watch(client.Source, warn)
		if err != nil {
			return err
		}
		defer watcher.Close()
		rules = watcher.Current
	}
	session := NewSession(s.options.Paths, s.log, recorder, rules, client.Client)
	session.Drain, session.Warn, session.KeepStandIn = s.drain, warn, client.standIns.add
	if session.StandIns, err = client.standIns.read(); err != nil {
		return err
	}
	if err := writeResult(control, nil); err != nil {
		return err
	}

	var telling sync.WaitGroup
	defer telling.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	telling.Go(func() {
		for drain := s.drain; ; { // writes fail only if the run is gone
			select {
			case <-drain:
				drain, _ = nil, writeMessage(control, result{Draining: true})
			case name := <-client.keys.refused:
				_ = writeMessage(control, result{Refused: name})
			case <-ctx.Done():
				return
			}
		}
	})
	go func() {
		client.keys.follow(control)
		cancel()
	}()
	if err = serveSandbox(ctx, s.server, attachment, session); err != nil || !s.draining() {
		return err
	}
	select {
	case <-ctx.Done():
	case <-time.After(linger):
	}
	return errStopped
}

// greet checks who is calling and reads the hello. A caller that says nothing
// holds up neither a descriptor for long, nor a stop.
func (s *Service) greet(control *net.UnixConn) (caller, *net.UnixConn, error) {
	if err := checkPeer(control); err != nil {
		return caller{}, nil, err
	}
	greeted := make(chan struct{})
	var watch sync.WaitGroup
	watch.Go(func() {
		select {
		case <-greeted:
			return
		case <-s.drain:
		case <-time.After(patience):
		}
		_ = control.CloseRead() // ends the read below, unless that has failed already
	})
	client, attachment, err := readHello(control)
	close(greeted)
	watch.Wait()
	if err != nil && s.draining() {
		err = errStopped
	}
	return client, attachment, err
}
