// Package gateway puts a proxy at a sandbox's disposal: one in the run's own
// process ([Embed]), or `sbx proxy` ([Connect]). A [Service] is that command,
// which also serves containers and virtual machines over TCP.
package gateway
