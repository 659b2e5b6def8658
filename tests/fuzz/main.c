/*
 * usage: fuzz FIRST_SEED COUNT TRACE...
 *
 * Each seed damages one file of a trace in place, runs a command on it, and puts the file back.
 * After a failure the damage stays, and `fuzz SEED 1` on fresh traces repeats it.
 */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tools/lttng/survey.h"
#include "tools/common/command.h"

#define SECONDS_PER_RUN 60
#define SURVEYS_PER_SEED 8
#define WORDS_PER_SEED 4
#define LOG "fuzz.log"

const char *__asan_default_options(void); // NOLINT(bugprone-reserved-identifier)
const char *__asan_default_options(void)  // NOLINT(bugprone-reserved-identifier)
{
	/* Without the last three it is several times slower, on forks and long metadata. */
	return "detect_leaks=0:exitcode=99:max_allocation_size_mb=256:hard_rss_limit_mb=1024:"
	       "quarantine_size_mb=16:malloc_context_size=0:intercept_strstr=0";
}

static unsigned int statuses[RT_EXIT_TROUBLE + 1];

/* A worker's crash shows only in the log, since its parent goes on. */
static bool survives(char **argv)
{
	g_autofree char *log = NULL;
	int status;
	pid_t pid;

	(void)fflush(NULL);
	pid = fork();
	if (!pid) {
		dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
		dup2(open(LOG, O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
		alarm(SECONDS_PER_RUN);
		exit(rdmatrace_main((int)g_strv_length(argv), argv));
	}
	waitpid(pid, &status, 0);
	g_file_get_contents(LOG, &log, NULL, NULL);
	if (WIFEXITED(status) && WEXITSTATUS(status) <= RT_EXIT_TROUBLE && log &&
	    !strstr(log, "Sanitizer") && !strstr(log, "CRITICAL")) {
		statuses[WEXITSTATUS(status)]++;
		return true;
	}
	printf("wait status %#x from:", status);
	while (*argv)
		printf(" %s", *argv++);
	printf("\n%s\n", log ?: "");
	return false;
}

static bool survives_a_command(char *trace)
{
	static const char *const commands[][3] = {
		{ "report", "--all" },
		{ "report", "--json" },
		{ "report", "--html", "/dev/null" },
		{ "show" },
		{ "show", "--json" },
		{ "stats" },
		{ "export" },
	};
	const char *const *command = commands[roll(G_N_ELEMENTS(commands))];

	return survives((char *[]){ "rdmatrace", (char *)command[0], trace, (char *)command[1],
				    (char *)command[2], NULL });
}

static void damage(const char *path, const char *original, gsize size, bool framing)
{
	g_autoptr(GByteArray) bytes = g_byte_array_new();

	g_byte_array_append(bytes, (const uint8_t *)original, size);
	if (framing || !strstr(path, "-bit/") || strstr(path, "/index/"))
		mutate_bytes(bytes);
	else if (g_str_has_suffix(path, "/metadata"))
		mutate_metadata(bytes);
	else
		mutate_events(bytes);
	g_file_set_contents_full(path, bytes->len ? (char *)bytes->data : "", bytes->len,
				 G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

/* Without Babeltrace, this is quick enough to repeat. */
static void survey(const char *folder)
{
	struct rt_survey survey;
	rt_lines gaps = { 0 };

	g_free(rt_survey(folder, roll(2), &survey, &gaps));
	rt_survey_release(&survey);
	rt_free_lines(&gaps);
}

static char *pick_match(const char *folder, const char *pattern)
{
	g_autofree char *whole = g_build_filename(folder, pattern, NULL);
	glob_t found;
	char *path;

	if (glob(whole, 0, NULL, &found))
		return NULL;
	path = g_strdup(found.gl_pathv[roll(found.gl_pathc)]);
	globfree(&found);
	return path;
}

static bool fuzz_file(char *trace, bool with_command)
{
	static const char *const kinds[] = {
		"control_*", "control_*", "control_*",
		"control_*", "control_*", "traffic_*",
		"metadata",  "index/*",	  ("../../../../" RT_STATUS_FILE)
	};
	g_autofree char *folder = pick_match(trace, "*/ust/uid/*/*-bit");
	g_autofree char *path = NULL;
	g_autofree char *original = NULL;
	gsize size = 0;

	if (!folder)
		g_error("%s holds no trace", trace);
	for (int tries = 0; tries < 20 && (!size || (with_command && size == RT_PACKET_ALIGNMENT));
	     tries++) {
		g_clear_pointer(&path, g_free);
		g_clear_pointer(&original, g_free);
		size = 0;
		path = pick_match(folder, kinds[roll(G_N_ELEMENTS(kinds))]);
		if (path)
			g_file_get_contents(path, &original, &size, NULL);
	}
	if (!size)
		return true;
	damage(path, original, size, !with_command || !roll(4) || strstr(path, RT_STATUS_FILE));
	survey(folder);
	if (with_command && !survives_a_command(trace)) {
		printf("with damage in %s\n", path);
		return false;
	}
	return g_file_set_contents_full(path, original, (gssize)size, G_FILE_SET_CONTENTS_NONE,
					0600, NULL);
}

/* Options are read before the folder, so most runs get none, and are short. */
static bool fuzz_words(char *trace)
{
	static const char *const inputs[][3] = {
		{ "explain", "IBV_WC_REM_ACCESS_ERR" },
		{ "explain", "status", "12" },
		{ "explain", "reject 0x8" },
		{ "explain", "remote.*" },
		{ "show", "--qp", "a:0x11" },
		{ "show", "--rank", "3" },
		{ "show", "--pid", "412" },
		{ "show", "--from", "1.5s" },
		{ "show", "--call", "ibv_*,rdma_connect" },
		{ "report", "--job", "17" },
	};
	const char *const *input = inputs[roll(G_N_ELEMENTS(inputs))];
	g_autofree char *first = input[2] && roll(4) ? g_strdup(input[1]) : mutate_word(input[1]);
	g_autofree char *second = input[2] ? mutate_word(input[2]) : NULL;
	g_autofree char *size = mutate_word("1.5GiB");

	/* With no command, `record` reads the size and then stops. */
	if (!survives((char *[]){ "rdmatrace", "record", "--max-size", size, NULL }))
		return false;
	return survives((char *[]){ "rdmatrace", (char *)input[0], first, second,
				    roll(8) ? NULL : trace, NULL });
}

static bool fuzz(uint32_t seed, char **traces, int count)
{
	bool sound = true;

	g_rand_set_seed(dice, seed);
	for (int i = 0; sound && i < WORDS_PER_SEED; i++)
		sound = fuzz_words(traces[0]);
	for (int i = 0; sound && i <= SURVEYS_PER_SEED; i++)
		sound = fuzz_file(traces[roll(count)], !i);
	return sound;
}

int main(int argc, char **argv)
{
	uint32_t first = argc > 3 ? strtoul(argv[1], NULL, 10) : 0;
	uint32_t count = argc > 3 ? strtoul(argv[2], NULL, 10) : 0;

	if (!count) {
		puts("usage: fuzz FIRST_SEED COUNT TRACE...");
		return 2;
	}
	dice = g_rand_new();
	for (uint32_t seed = first; seed < first + count; seed++) {
		if (!fuzz(seed, argv + 3, argc - 3)) {
			printf("seed %u failed\n", seed);
			return 1;
		}
	}
	printf("%u seeds; exit statuses 0, 1 and 2: %u, %u and %u times\n", count, statuses[0],
	       statuses[1], statuses[2]);
	return 0;
}
