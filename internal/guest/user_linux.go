package guest

// In rootless gVisor, the user's files are root's, and so is the guest. A user namespace shows
// them as the user's again. Only a process with one thread can enter one, so this is C that runs
// before Go does. The guest there is the host's own program, which has cgo for SQLite.

/*
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int put(const char *path, const char *text) {
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	return fd < 0 || write(fd, text, strlen(text)) < 0 || close(fd) < 0 ? -1 : 0;
}

__attribute__((constructor)) static void become_user(void) {
	const char *uids = getenv("SBX_GUEST_UID_MAP"), *gids = getenv("SBX_GUEST_GID_MAP");
	if (uids == NULL || gids == NULL) {
		return;
	}
	if (unshare(CLONE_NEWUSER) == 0) {
		put("/proc/self/setgroups", "deny"); // old releases have no such file, and need none
		if (put("/proc/self/uid_map", uids) == 0 && put("/proc/self/gid_map", gids) == 0) {
			return;
		}
	}
	perror("sbx: cannot enter a user namespace");
	_exit(1);
}
*/
import "C"
