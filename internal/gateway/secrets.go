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

// refreshInterval is how often a run looks whether its secrets have changed.
const refreshInterval = 500 * time.Millisecond

// A helloSecret is a proxy.Secret as it travels, without its value.
type helloSecret struct {
	Name, Placeholder string
	Hosts             []string
	Foreign           bool
	Renews            bool // the run wants to hear when it is refused
}

// secretValues has the value of each of a run's secrets, in their order. It is
// empty for one that cannot be read: the error stays behind, as it may quote it.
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

func describeSecrets(secrets []proxy.Secret) (described []helloSecret) {
	for _, s := range secrets {
		d := helloSecret{Name: s.Name, Placeholder: s.Placeholder, Foreign: s.Foreign, Renews: s.Refused != nil}
		for _, host := range s.Hosts {
			d.Hosts = append(d.Hosts, host.String())
		}
		described = append(described, d)
	}
	return described
}

// sendChanges tells the service of values that differ from the last that were
// sent, until ctx ends or it cannot.
func sendChanges(ctx context.Context, control *net.UnixConn, secrets []proxy.Secret) error {
	if len(secrets) == 0 {
		return nil
	}
	ticker := time.NewTicker(refreshInterval)
	defer ticker.Stop()
	var sent secretValues // so the first round makes up for a change since the hello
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

// A keyring is the service's copy of one run's secret values.
type keyring struct {
	size    int
	values  atomic.Pointer[secretValues]
	refused chan string // names that the run has yet to hear
}

// newKeyring returns a keyring, and the secrets that read their values from it.
func newKeyring(described []helloSecret, values secretValues) (*keyring, []proxy.Secret, error) {
	k := &keyring{size: len(described), refused: make(chan string, len(described))}
	var secrets []proxy.Secret
	for i, d := range described {
		s := proxy.Secret{Name: d.Name, Placeholder: d.Placeholder, Foreign: d.Foreign, Value: func() (string, error) {
			if value := (*k.values.Load())[i]; len(value) > 0 {
				return string(value), nil
			}
			return "", fmt.Errorf("the run cannot read the secret %s", d.Name)
		}}
		if d.Renews {
			s.Refused = func() {
				select {
				case k.refused <- d.Name:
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
	return k, secrets, k.set(values)
}

func (k *keyring) set(values secretValues) error {
	if len(values) != k.size {
		return errors.New("the values that the run sent do not match its secrets")
	}
	k.values.Store(&values)
	return nil
}

// follow takes new values until the run hangs up, or says anything else.
func (k *keyring) follow(control *net.UnixConn) {
	for {
		var values secretValues
		if readMessage(control, &values) != nil || k.set(values) != nil {
			return
		}
	}
}
