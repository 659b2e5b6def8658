/* The descriptors that a thread sleeps on in poll, select or epoll_wait. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include "base/syscall.h"
#include "preload/monitor/monitor.h"

#define MOST_DESCRIPTORS 4096
#define DEEPEST_EPOLL 3 /* libraries hand out an epoll descriptor for the program's own loop */

struct sleep {
	struct rt_threads_seen *seen;
	struct rt_sleeper sleeper;
};

/* The kernel lists the members of an epoll descriptor, each on a line that starts with "tfd:". */
static void add(struct sleep *sleep, int fd)
{
	struct rt_threads_seen *seen = sleep->seen;
	size_t first = seen->sleepers.count, end;

	sleep->sleeper.fd = fd;
	if (fd < 0 || !seen->with_sleepers || first >= MOST_DESCRIPTORS ||
	    !RT_APPEND(seen->sleepers, sleep->sleeper))
		return;
	for (int depth = 0; depth < DEEPEST_EPOLL; depth++, first = end) {
		end = seen->sleepers.count;
		for (size_t i = first; i < end; i++) {
			FILE *info = fopen(
				rt_format("/proc/self/fdinfo/%d", seen->sleepers.item[i].fd).text,
				"re");
			char line[256];

			while (info && fgets(line, sizeof(line), info) &&
			       seen->sleepers.count < MOST_DESCRIPTORS) {
				sleep->sleeper.fd = (int)strtol(line + strlen("tfd:"), NULL, 10);
				if (!strncmp(line, "tfd:", strlen("tfd:")))
					(void)RT_APPEND(seen->sleepers, sleep->sleeper);
			}
			if (info)
				fclose(info);
		}
	}
}

static void add_polled(struct sleep *sleep, uint64_t array, uint64_t count)
{
	struct pollfd entry = { 0 };

	for (uint64_t i = 0; sleep->seen->with_sleepers && i < count && i < MOST_DESCRIPTORS &&
			     rt_peek(&entry, array + i * sizeof(entry), sizeof(entry));
	     i++)
		add(sleep, entry.fd);
}

static void add_selected(struct sleep *sleep, uint64_t count, uint64_t readable)
{
	fd_set set;

	FD_ZERO(&set);
	if (!sleep->seen->with_sleepers || count > FD_SETSIZE ||
	    !rt_peek(&set, readable, (count + 7) / 8))
		return;
	for (int fd = 0; fd < (int)count; fd++)
		if (FD_ISSET(fd, &set))
			add(sleep, fd);
}

const char *rt_note_sleeper(struct rt_threads_seen *seen, uint32_t tid, long call, uint64_t first,
			    uint64_t second)
{
	struct sleep sleep = { seen, { .tid = tid } };

	switch (call) {
#ifdef SYS_poll
	case SYS_poll:
#endif
	case SYS_ppoll:
		sleep.sleeper.call = "poll";
		add_polled(&sleep, first, second);
		break;
#ifdef SYS_select
	case SYS_select:
#endif
	case SYS_pselect6:
		sleep.sleeper.call = "select";
		add_selected(&sleep, first, second);
		break;
#ifdef SYS_epoll_wait
	case SYS_epoll_wait:
#endif
#ifdef SYS_epoll_pwait2
	case SYS_epoll_pwait2:
#endif
	case SYS_epoll_pwait:
		sleep.sleeper.call = "epoll_wait";
		add(&sleep, (int)first);
		break;
	default:
		break;
	}
	return sleep.sleeper.call;
}
