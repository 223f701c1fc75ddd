package main

import (
	"io/fs"
	"path"
	"slices"

	"sbx/internal/doctor"
)

// A file is one member of an archive or of the release.
type file struct {
	name string
	mode fs.FileMode
	data []byte
}

const (
	plain   fs.FileMode = 0o644
	program fs.FileMode = 0o755
)

// A prefix is the directory below which sbx is installed.
type prefix struct {
	dir string
	zsh string // zsh searches another directory below each
}

var (
	tarballPrefix = prefix{"/usr/local", "site-functions"}
	debianPrefix  = prefix{"/usr", "vendor-completions"}
)

// layout returns the installed files, named from the prefix.
func (p product) layout(to prefix) []file {
	return slices.Concat([]file{
		{"bin/sbx", program, p.binary},
		{"share/bash-completion/completions/sbx", plain, p.bash},
		{"share/zsh/" + to.zsh + "/_sbx", plain, p.zsh},
		{"share/fish/vendor_completions.d/sbx.fish", plain, p.fish},
		{"share/man/man1/sbx.1.gz", plain, compress(p.manual)},
		// Not in /etc/apparmor.d, where it would make an AppArmor before 4.0 fail at boot.
		{"share/sbx/apparmor/sbx", plain, []byte(doctor.AppArmorProfile("sbx", to.dir+"/bin/sbx") + "\n")},
		{"share/doc/sbx/THIRD-PARTY", plain, p.licences},
	}, below("lib/sbx", p.guests), below("share/doc/sbx", p.docs))
}

// below returns the files moved into dir.
func below(dir string, files []file) []file {
	moved := make([]file, len(files))
	for i, f := range files {
		moved[i] = file{path.Join(dir, f.name), f.mode, f.data}
	}
	return moved
}
