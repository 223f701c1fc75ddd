package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/text/printable"
)

// appArmorFix lifts Ubuntu's restriction on user namespaces for sbx alone. A
// profile goes by path, so it is only ever given for one that root controls.
func (h host) appArmorFix() string {
	const cause = "AppArmor restricts user namespaces here (kernel.apparmor_restrict_unprivileged_userns is 1).\n"
	var why string
	switch {
	case !literal(h.self):
		why = "A profile can allow them for sbx, but needs a path without special characters.\n"
	case !h.onlyRootWrites(h.self):
		why = "A profile can allow them for sbx, but a user can replace this copy, and whatever is put there would be allowed too.\n"
	default:
		return cause + "Allow them for sbx alone:\n" + loadProfile("sbx", h.self)
	}
	places := []string{"/usr/local/bin/sbx", "/opt/sbx/sbx", "/usr/libexec/sbx/sbx"}
	i := slices.IndexFunc(places, h.onlyRootWrites)
	if i < 0 {
		return cause + why + "Have root install sbx below folders that only root can write, and run `sbx doctor` from there."
	}
	var replaces string
	if h.exists(places[i]) {
		replaces = ", in place of the file that is there"
	}
	return cause + why +
		"First install it where only root can write" + replaces + ":\n" +
		"  sudo install -D -o root -g root -m 755 " + printable.Word(cmp.Or(h.self, "./sbx")) + " " + places[i] + "\n" +
		"Then allow them for that path:\n" + loadProfile("sbx", places[i]) + "\n" +
		"From then on run " + places[i] + ", not this copy."
}

// literal reports whether path means only itself, both between the quotes of a
// profile and between those of a shell.
func literal(path string) bool {
	return strings.HasPrefix(path, "/") && !strings.ContainsFunc(path, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("/._-+ ", r)
	})
}

// AppArmorProfile returns a profile that allows user namespaces. It attaches to
// the program at path, if there is one.
func AppArmorProfile(name, path string) string {
	head := name
	if path != "" {
		head += ` "` + path + `"`
	}
	return fmt.Sprintf(`abi <abi/4.0>,
include <tunables/global>
profile %s flags=(unconfined) {
  userns,
  include if exists <local/%s>
}`, head, name)
}

// loadProfile returns the commands that write and load a profile. Unlike a
// here-document, they still work when they are pasted with an indent.
func loadProfile(name, path string) string {
	return fmt.Sprintf(`  echo '%[2]s' | sudo tee /etc/apparmor.d/%[1]s
  sudo apparmor_parser -r /etc/apparmor.d/%[1]s`, name, strings.ReplaceAll(AppArmorProfile(name, path), "\n", "\n  "))
}
