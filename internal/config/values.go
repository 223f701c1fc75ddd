package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// A Publication shows a port inside on a port of the host's loopback.
type Publication struct{ Host, Inside uint16 }

func parsePublication(value string) (p Publication, err error) {
	host, inside, found := strings.Cut(value, ":")
	if !found {
		inside = host
	}
	if p.Host, err = parsePort(host); err == nil {
		p.Inside, err = parsePort(inside)
	}
	return p, hint.With(err, "write PORT or HOSTPORT:PORT, as in 8080:3000; the address is always 127.0.0.1")
}

func parsePort(value string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(value), 10, 16)
	if err != nil || port == 0 {
		return 0, hint.With(fmt.Errorf("%q is not a port", value), "write a number from 1 to 65535")
	}
	return uint16(port), nil
}

func parseMemory(value string) (int64, error) {
	size, err := units.ParseBytes(value)
	if err == nil && size < 1<<20 {
		return 0, hint.With(fmt.Errorf("%s is too little for any program", units.Bytes(size)), "give a unit, as in 512M or 4G")
	}
	return size, err
}

func parseProcesses(value string) (int, error) {
	const kernelLimit = 1 << 22
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 || n > kernelLimit {
		return 0, hint.With(fmt.Errorf("%q is not a number of processes", value), "write a whole number, such as 512")
	}
	return n, nil
}

func parseProcessors(value string) (float64, error) {
	n, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(n) || n < 0.01 || n > 1<<16 {
		return 0, hint.With(fmt.Errorf("%q is not a number of processors", value), "write one such as 2 or 0.5")
	}
	return n, nil
}

func parseSwitch(value string) (bool, error) {
	on, err := strconv.ParseBool(value)
	if err != nil {
		return false, hint.With(fmt.Errorf("%q is neither on nor off", value), "write true or false")
	}
	return on, nil
}

func parseStaging(value string) (Staging, error) {
	switch s := Staging(value); s {
	case StageCopy, StageOverlay:
		return s, nil
	case "true":
		return StageCopy, nil
	case "false":
		return "", nil
	}
	return "", hint.With(fmt.Errorf("%q is not a way to stage", value), "write copy, overlay or false")
}

func parseText(value string) (string, error) { return value, nil }

// errNotAVariable does not quote the value, which may be the secret itself.
var errNotAVariable = hint.With(errors.New("the value is not the name of a variable"), "write the name alone, without a $")

func parseVariableName(value string) (string, error) {
	if !isVariableName(value) {
		return "", errNotAVariable
	}
	return value, nil
}

// parseRetry takes 0 too, which overrules a profile.
func parseRetry(value string) (time.Duration, error) {
	if value == "0" {
		return 0, nil
	}
	return units.ParseDuration(value)
}
