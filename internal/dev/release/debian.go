package main

import (
	"crypto/md5"
	_ "embed"
	"fmt"
	"strings"
	"time"
)

var (
	//go:embed debian/postinst
	postinst []byte
	//go:embed debian/prerm
	prerm []byte
)

const control = `Package: sbx
Version: %s
Architecture: %s
Maintainer: %s
Installed-Size: %d
Recommends: ca-certificates, git
Section: devel
Priority: optional
Description: sandbox for coding agents, behind a logged allowlist
 sbx runs a command in rootless namespaces. The command can change only its
 project and reach only the hosts on an allowlist, and every request is logged.
`

const changelog = `sbx (%s) unstable; urgency=medium

  * The changes and upgrade steps are in /usr/share/doc/sbx/docs/changelog.md.

 -- %s  %s
`

const overrides = `# One binary serves every distribution.
sbx: statically-linked-binary
# The guest in lib/sbx is for other machines.
sbx: binary-from-other-architecture
# The folder is only named, among those that a sandbox shows read-only.
sbx: uses-dpkg-database-directly
`

// debianPackage needs none of Debian's tools, so any Linux can build a release.
func debianPackage(src source, built product, arch string) (file, error) {
	version := src.debianVersion()
	files := below(strings.TrimPrefix(debianPrefix.dir, "/"), append(built.layout(debianPrefix),
		file{"share/doc/sbx/copyright", plain, built.copyright()},
		file{"share/doc/sbx/changelog.gz", plain, compress(fmt.Appendf(nil, changelog, version, src.maintainer, src.time.Format(time.RFC1123Z)))},
		file{"share/lintian/overrides/sbx", plain, []byte(overrides)},
	))
	var sums []byte
	kibibytes := 0
	for _, f := range files {
		sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.data), f.name) // what `dpkg --verify` reads
		kibibytes += (len(f.data) + 1023) / 1024
	}
	meta, err := tarGzip(dotted([]file{
		{"control", plain, fmt.Appendf(nil, control, version, arch, src.maintainer, kibibytes)},
		{"md5sums", plain, sums},
		{"postinst", program, postinst},
		{"prerm", program, prerm},
	}), src.time)
	if err != nil {
		return file{}, err
	}
	data, err := tarGzip(dotted(files), src.time)
	if err != nil {
		return file{}, err
	}
	return file{fmt.Sprintf("sbx_%s_%s.deb", version, arch), plain, ar([]file{
		{"debian-binary", plain, []byte("2.0\n")},
		{"control.tar.gz", plain, meta},
		{"data.tar.gz", plain, data},
	}, src.time)}, nil
}

// dotted starts each name with "./", as dpkg-deb does.
func dotted(files []file) []file {
	for i := range files {
		files[i].name = "./" + files[i].name
	}
	return files
}

// copyright is sbx's licence, with the way to the others.
func (p product) copyright() []byte {
	var licence []byte
	for _, f := range p.docs {
		if f.name == "LICENSE" {
			licence = f.data
		}
	}
	return fmt.Appendf(nil, "%s\nThe file THIRD-PARTY, beside this one, has the terms of the code of others.\n", licence)
}
