package gateway

import (
	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/proxy"
)

// requestLog adapts the log to proxy.Recorder, so that neither package imports the other.
type requestLog struct {
	recorder *audit.Recorder
	denied   func(allowlists.Target, allowlists.Reason) // if set, is called for each refusal
}

func (l requestLog) Begin(r proxy.Request) (func(proxy.Outcome), error) {
	finish, err := l.recorder.Begin(audit.Request{
		Time: r.Time, Kind: audit.Kind(r.Kind), Target: r.Target, Decision: r.Decision, Method: r.Method, Path: r.Path,
		Misdirected: r.Misdirected, Intercepted: r.Intercepted,
	})
	if err != nil {
		return nil, err
	}
	return func(o proxy.Outcome) {
		finish(audit.Completion{
			Decision: o.Decision, Address: o.Address, Status: o.Status, BytesUp: o.BytesUp, BytesDown: o.BytesDown,
			Duration: o.Duration, Err: o.Err, Misdirected: o.Misdirected, RetryAt: o.RetryAt, Open: o.Open,
		})
		if l.denied != nil && !o.Decision.Allowed() {
			l.denied(r.Target, o.Decision.Reason)
		}
	}, nil
}

// flush commits the ends of requests, for which the proxy does not wait.
func flush(log proxy.Recorder) error {
	if l, ok := log.(requestLog); ok {
		return l.recorder.Flush()
	}
	return nil
}
