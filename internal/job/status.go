package job

import (
	"strings"

	"sbx/launcher"
)

// DescribeStatus says what is less than it could be on this host.
func DescribeStatus(status launcher.Status) (differences []string) {
	if status.NoCapture != "" {
		differences = append(differences, "only programs that use the proxy variables have a network, since capture is unavailable ("+status.NoCapture+"); see `sbx doctor`")
	}
	flags := make([]string, len(status.Approximate))
	for i, limit := range status.Approximate {
		flags[i] = map[launcher.Limit]string{launcher.LimitMemory: "--memory", launcher.LimitProcesses: "--pids", launcher.LimitCPUs: "--cpus"}[limit]
	}
	if len(flags) > 0 {
		differences = append(differences, strings.Join(flags, ", ")+": approximate, since no cgroup is delegated; see `sbx doctor`")
	}
	return differences
}
