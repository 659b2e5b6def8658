#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/mlx5/programs/check.h"
#include "tests/mlx5/programs/meeting.h"

void (*while_waiting)(void);

void leave_note(const char *name, const void *data, size_t size)
{
	char draft[PATH_MAX], path[PATH_MAX];
	FILE *file;

	snprintf(draft, sizeof(draft), "%s.draft", name);
	snprintf(path, sizeof(path), "%s.note", name);
	CHECK(file = fopen(draft, "w"));
	CHECK(!size || fwrite(data, size, 1, file));
	CHECK(!fclose(file) && !rename(draft, path));
}

void await_note(const char *name, void *data, size_t size)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s.note", name);
	while (!(file = fopen(path, "r"))) {
		if (while_waiting)
			while_waiting();
		usleep(500);
	}
	CHECK(!size || fread(data, size, 1, file));
	fclose(file);
}

void await_death(pid_t pid)
{
	struct pollfd process = { .fd = syscall(SYS_pidfd_open, pid, 0), .events = POLLIN };

	if (process.fd < 0) {
		CHECK(errno == ESRCH);
		return;
	}
	CHECK(TEMP_FAILURE_RETRY(poll(&process, 1, -1)) == 1);
	close(process.fd);
}
