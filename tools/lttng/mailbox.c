#include "tools/lttng/mailbox.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/compiler.h"

#define SIGNS_FILE "rdmatrace-idle"
#define LINE_SIZE (3 * 17) /* three numbers in hex, each with a space or a newline */

char *rt_mailbox_path(const struct rt_status *status)
{
	return g_build_filename(status->buffers.text, "mailbox", NULL);
}

struct rt_mailbox *rt_open_mailbox(const struct rt_status *status, bool create)
{
	g_autofree char *path = rt_mailbox_path(status);
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | (create ? O_CREAT : 0), 0600);
	void *mailbox = MAP_FAILED;

	if (fd < 0)
		return NULL;
	/* A page that could not be had later would kill the program with SIGBUS. */
	if (!posix_fallocate(fd, 0, sizeof(struct rt_mailbox)))
		mailbox = mmap(NULL, sizeof(struct rt_mailbox), PROT_READ | PROT_WRITE, MAP_SHARED,
			       fd, 0);
	else
		unlink(path);
	close(fd);
	return mailbox == MAP_FAILED ? NULL : mailbox;
}

static int open_signs(const char *folder, int flags)
{
	g_autofree char *path = g_build_filename(folder, SIGNS_FILE, NULL);

	return open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
}

/* The file is overwritten in place, so it does not grow with time, and a kill cannot empty it. */
void rt_save_signs_of_life(const struct rt_mailbox *mailbox, const char *folder)
{
	static guint saved;
	g_autoptr(GString) text = g_string_new(NULL);
	int fd;

	for (size_t i = 0; i < RT_IDLE_PROCESSES; i++) {
		const struct rt_last_seen *sign = &mailbox->idle[i];

		if (RT_ACQUIRE(sign->process))
			g_string_append_printf(
				text, "%016" PRIx64 " %016" PRIx64 " %016" PRIx64 "\n",
				RT_READ(sign->process), RT_READ(sign->seq), RT_READ(sign->time));
	}
	if (!text->len || g_string_hash(text) == saved ||
	    (fd = open_signs(folder, O_WRONLY | O_CREAT)) < 0)
		return;
	if (write(fd, text->str, text->len) == (ssize_t)text->len &&
	    !ftruncate(fd, (off_t)text->len))
		saved = g_string_hash(text);
	close(fd);
}

GArray *rt_read_signs_of_life(const char *folder)
{
	int fd = open_signs(folder, O_RDONLY);
	char line[LINE_SIZE + 1] = "";
	GArray *signs;

	if (fd < 0)
		return NULL;
	signs = g_array_new(FALSE, FALSE, sizeof(struct rt_last_seen));
	while (signs->len < RT_IDLE_PROCESSES && read(fd, line, LINE_SIZE) == LINE_SIZE) {
		struct rt_last_seen sign;
		char *at;

		sign.process = g_ascii_strtoull(line, &at, 16);
		sign.seq = g_ascii_strtoull(at, &at, 16);
		sign.time = (int64_t)(g_ascii_strtoull(at, &at, 16) & INT64_MAX >> 1);
		g_array_append_val(signs, sign);
	}
	close(fd);
	return signs;
}
