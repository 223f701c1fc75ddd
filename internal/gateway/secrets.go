package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"sbx/allowlists"
	"sbx/proxy"
)

// refreshInterval is how often a run checks whether its secrets have changed.
const refreshInterval = 500 * time.Millisecond

// A secretJSON is a proxy.Secret as it is sent, without its value.
type secretJSON struct {
	Name, Placeholder string
	Hosts             []string
	Foreign, Download bool
	RootCAs           []byte
	Renews            bool // the run wants to know when an origin refuses it
}

// secretValues has the value of each of a run's secrets, in their order. It is
// empty for one that cannot be read: the error is not sent, as it may quote the value.
type secretValues [][]byte

func readValues(secrets []proxy.Secret) secretValues {
	values := make(secretValues, len(secrets))
	for i, s := range secrets {
		if value, err := s.Value(); err == nil {
			values[i] = []byte(value)
		}
	}
	return values
}

func describeSecrets(secrets []proxy.Secret) (described []secretJSON) {
	for _, s := range secrets {
		d := secretJSON{Name: s.Name, Placeholder: s.Placeholder, Foreign: s.Foreign, Download: s.Download, RootCAs: s.RootCAs, Renews: s.Refused != nil}
		for _, host := range s.Hosts {
			d.Hosts = append(d.Hosts, host.String())
		}
		described = append(described, d)
	}
	return described
}

// sendChanges sends the values whenever they change, until ctx ends or a
// write fails.
func sendChanges(ctx context.Context, control *net.UnixConn, secrets []proxy.Secret) error {
	if len(secrets) == 0 {
		return nil
	}
	ticker := time.NewTicker(refreshInterval)
	defer ticker.Stop()
	var sent secretValues // so the first round makes up for a change since the request
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if values := readValues(secrets); !slices.EqualFunc(values, sent, slices.Equal) {
			if err := writeMessage(control, values); err != nil {
				return err
			}
			sent = values
		}
	}
}

// A secretStore is the service's copy of one run's secret values.
type secretStore struct {
	size    int
	values  atomic.Pointer[secretValues]
	refused chan string // names of refused secrets, to be sent to the run
}

// newSecretStore returns a secretStore, and the secrets that read their values from it.
func newSecretStore(described []secretJSON, values secretValues) (*secretStore, []proxy.Secret, error) {
	store := &secretStore{size: len(described), refused: make(chan string, len(described))}
	var secrets []proxy.Secret
	for i, d := range described {
		s := proxy.Secret{Name: d.Name, Placeholder: d.Placeholder, Foreign: d.Foreign, Download: d.Download, RootCAs: d.RootCAs, Value: func() (string, error) {
			if value := (*store.values.Load())[i]; len(value) > 0 {
				return string(value), nil
			}
			return "", fmt.Errorf("the run cannot read the secret %s", d.Name)
		}}
		if d.Renews {
			s.Refused = func() {
				select {
				case store.refused <- d.Name:
				default: // the next refusal will get through
				}
			}
		}
		for _, host := range d.Hosts {
			pattern, err := allowlists.ParsePattern(host)
			if err != nil {
				return nil, nil, err
			}
			s.Hosts = append(s.Hosts, pattern)
		}
		secrets = append(secrets, s)
	}
	return store, secrets, store.set(values)
}

func (store *secretStore) set(values secretValues) error {
	if len(values) != store.size {
		return errors.New("the values that the run sent do not match its secrets")
	}
	store.values.Store(&values)
	return nil
}

// follow takes new values until the run closes the connection, or sends anything else.
func (store *secretStore) follow(control *net.UnixConn) {
	for {
		var values secretValues
		if readMessage(control, &values) != nil || store.set(values) != nil {
			return
		}
	}
}
