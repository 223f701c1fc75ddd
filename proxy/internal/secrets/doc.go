// Package secrets lets a sandbox use credentials that it cannot read.
//
// The sandbox holds a placeholder for each secret. [Set.PrepareRequest] puts the
// value in its place in a request to the secret's hosts, and [Set.ScrubResponse]
// puts the placeholder back wherever the response echoes the value.
// [Set.HasForeignCredential] finds somebody else's credential on its way to such
// a host, and a [Watcher] finds a placeholder on its way to any other.
//
// A parameter named secure says whether the request goes over verified TLS.
package secrets
