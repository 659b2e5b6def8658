/* Tasks that kill their worker cost only themselves, and a long run draws a bar on a terminal. */
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>

#include "bench.h"
#include "tools/common/workers.h"

#define TASKS 50
#define FATAL_EVERY 7
#define PATIENCE_MS 60000

static int screen;

static GBytes *square_or_die(const void *unused, size_t task, float *done)
{
	size_t square = task * task;

	(void)unused;
	if (task % FATAL_EVERY == 0)
		raise(SIGKILL);
	*done = 1;
	return g_bytes_new(&square, sizeof(square));
}

static GBytes *wait_for_bar(const void *unused, size_t task, float *done)
{
	(void)unused, (void)task;
	*done = 0.5F;
	poll(&(struct pollfd){ .fd = screen, .events = POLLIN }, 1, PATIENCE_MS);
	return g_bytes_new("", 1);
}

static void survives_deaths(void)
{
	struct rt_progress progress = rt_progress_begin();
	struct rt_results *results =
		rt_run_tasks(&(struct rt_tasks){ TASKS, square_or_die, NULL, "", &progress });

	rt_results_trim(results);
	for (size_t i = 0; i < TASKS; i++) {
		GBytes *result = rt_result(results, i);

		MUST(i % FATAL_EVERY
			     ? result && *(const size_t *)g_bytes_get_data(result, NULL) == i * i
			     : !result);
	}
	rt_results_free(results);
	MUST(!progress.drawn && progress.next_drawing == INT64_MAX);
}

static void draws_after_a_second(void)
{
	int64_t began = now_ns();
	struct rt_progress progress;
	char shown[4096] = "";
	int terminal;

	MUST(!openpty(&screen, &terminal, NULL, NULL, NULL) && dup2(terminal, STDERR_FILENO) >= 0);
	setenv("TERM", "xterm", 1);
	progress = rt_progress_begin();
	rt_results_free(
		rt_run_tasks(&(struct rt_tasks){ 1, wait_for_bar, NULL, "waiting", &progress }));
	MUST(progress.drawn && now_ns() - began >= 1000000000);
	rt_progress_end(&progress);
	for (size_t length = 0; !g_str_has_suffix(shown, "waiting\r\033[K");) {
		ssize_t count = read(screen, shown + length, sizeof(shown) - 1 - length);

		MUST(count > 0);
		length += count;
	}
	MUST(strstr(shown, " 50% [###############               ] waiting"));
}

int main(void)
{
	MUST(dup2(open("/dev/null", O_WRONLY), STDERR_FILENO) >= 0);
	survives_deaths();
	draws_after_a_second();
	return 0;
}
