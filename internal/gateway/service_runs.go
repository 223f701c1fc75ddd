package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/internal/config"
	"sbx/internal/hint"
)

const (
	// acceptPause lets a shortage of descriptors pass.
	acceptPause = time.Second

	// stopDelay lets a command that has had its last reply finish with it, before
	// the service's stop ends its run.
	stopDelay = 2 * time.Second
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
			if err != nil && !errors.Is(err, errStopped) && !isDisconnect(err) {
				s.options.Warn(fmt.Errorf("cannot serve a run: %w", err))
			}
			_ = writeResult(control, err) // the run may be gone
		})
	}
}

// serveRun returns the last result to send the run: why it is refused, or,
// once its rows are committed, why it is served no longer.
func (s *Service) serveRun(ctx context.Context, control *net.UnixConn) error {
	client, attachment, err := s.receiveRequest(control)
	if err != nil {
		return err
	}
	defer attachment.Close()
	defer client.fakeIPs.file.Close()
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
	session.Drain, session.Warn, session.SaveFakeIPName = s.drain, warn, client.fakeIPs.add
	if session.FakeIPNames, err = client.fakeIPs.read(); err != nil {
		return err
	}
	if err := writeResult(control, nil); err != nil {
		return err
	}

	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sending.Go(func() { s.sendEvents(ctx, control, client.store.refused) })
	go func() {
		client.store.follow(control)
		cancel()
	}()
	if err = serveSandbox(ctx, s.server, attachment, session); err != nil || !s.draining() {
		return err
	}
	select {
	case <-ctx.Done():
	case <-time.After(stopDelay):
	}
	return errStopped
}

// sendEvents tells a run that the service drains, and of each secret that an origin
// refuses, until ctx ends. A write fails only if the run is gone.
func (s *Service) sendEvents(ctx context.Context, control *net.UnixConn, refused <-chan string) {
	for drain := s.drain; ; {
		select {
		case <-drain:
			drain = nil
			_ = writeMessage(control, result{Draining: true})
		case name := <-refused:
			_ = writeMessage(control, result{Refused: name})
		case <-ctx.Done():
			return
		}
	}
}

// receiveRequest checks the peer and reads its request. It stops waiting for a
// silent peer after a timeout, or when the service drains.
func (s *Service) receiveRequest(control *net.UnixConn) (attachedRun, *net.UnixConn, error) {
	if err := attach.CheckPeer(control); err != nil {
		return attachedRun{}, nil, err
	}
	received := make(chan struct{})
	var watch sync.WaitGroup
	watch.Go(func() {
		select {
		case <-received:
			return
		case <-s.drain:
		case <-time.After(controlTimeout):
		}
		_ = control.CloseRead() // ends the read below, unless that has failed already
	})
	client, attachment, err := readAttachRequest(control)
	close(received)
	watch.Wait()
	if err != nil && s.draining() {
		err = errStopped
	}
	return client, attachment, err
}
