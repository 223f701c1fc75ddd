package gateway

import (
	"reflect"
	"testing"
)

// FuzzMessage reads its input as the body of each kind of message.
func FuzzMessage(f *testing.F) {
	f.Add([]byte(`{"Error":"no","Hint":"ask"}`))
	f.Add([]byte(`["dmFsdWU=", null]`))
	f.Add([]byte(`{"Run":"k3f9","Log":"L2xvZw==","Lists":["@npm"],"Mode":"ask","HostPorts":[5432],"CA":"MAA="}`))
	f.Add([]byte(`{"Rules":[{"Pattern":"*.a.test:22","Deny":true,"Expires":"2030-01-07T00:00:00Z","Methods":["GET"],"Paths":["/a/*"]}],
		"Secrets":[{"Name":"KEY","Placeholder":"x","Hosts":["a.test"]}],"Values":["dg=="]}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		_ = decode(input, new(result))
		var values secretValues
		if store := (secretStore{size: 2}); decode(input, &values) == nil {
			_ = store.set(values)
		}
		var req attachRequest
		if decode(input, &req) != nil {
			return
		}
		first, err := req.attachedRun()
		if err != nil {
			return
		}
		again, err := must(newAttachRequest(first.Client)).attachedRun()
		if err != nil || !reflect.DeepEqual(again.Source.Rules, first.Source.Rules) || len(again.Secrets) != len(req.Secrets) {
			t.Errorf("%+v is passed on as %+v, %v", first.Client, again.Client, err)
		}
	})
}
