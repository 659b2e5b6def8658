#include "preload/core/config.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "diagnosis/finding.h"
#include "preload/core/output.h"
#include "tracepoints/launcher.h"

#define LONGEST_STALL_SECONDS 1000000

struct rt_config rt_config = {
	.level = RT_LEVEL_ERRORS, .log = "stderr", .mute = "", .stall_ms = 10000
};

static const char *setting(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

/* Returns the length of the next pattern of a list, and moves *list to its start. */
static size_t next_pattern(const char **list)
{
	*list += strspn(*list, ", ");
	return strcspn(*list, ", ");
}

static bool matches(const char *pattern, size_t length, const char *id)
{
	char copy[64] = "";

	if (length >= sizeof(copy))
		return false;
	memcpy(copy, pattern, length);
	return !fnmatch(copy, id, FNM_CASEFOLD);
}

bool rt_is_muted(const char *id)
{
	size_t length;

	for (const char *list = rt_config.mute; (length = next_pattern(&list)); list += length)
		if (matches(list, length, id))
			return true;
	return false;
}

static void check_mute_list(void)
{
	size_t length;

	for (const char *list = rt_config.mute; (length = next_pattern(&list)); list += length) {
		bool known = false;

		for (int id = 0; id < RT_CAUSE_COUNT; id++)
			known |= matches(list, length, rt_causes[id].id);
		if (!known)
			rt_complain("RDMATRACE_MUTE: \"%.*s\" matches no finding id, so it mutes "
				    "nothing",
				    (int)length, list);
	}
}

/* By hand, because strtod follows the application's locale. */
static bool parse_seconds(const char *text, int64_t *ms)
{
	int64_t whole = 0, fraction = 0, scale = 100;

	for (; *text >= '0' && *text <= '9' && whole <= LONGEST_STALL_SECONDS; text++)
		whole = whole * 10 + (*text - '0');
	if (*text == '.')
		for (text++; *text >= '0' && *text <= '9'; text++, scale /= 10)
			fraction += (*text - '0') * scale;
	if (*text || whole > LONGEST_STALL_SECONDS || !(whole + fraction))
		return false;
	*ms = whole * 1000 + fraction;
	return true;
}

void rt_read_config(void)
{
	const char *level = setting("RDMATRACE_LEVEL"), *stall = setting("RDMATRACE_STALL");
	const char *log = setting("RDMATRACE_LOG"), *mute = setting("RDMATRACE_MUTE");
	const char *run = setting(RT_RUN_VARIABLE);
	char *end;
	int value;

	if (level && rt_constant_value(rt_level_names, level, &value))
		rt_config.level = value;
	else if (level)
		rt_complain("RDMATRACE_LEVEL=%s is not off, control, errors or full; using errors",
			    level);
	if (stall && !parse_seconds(stall, &rt_config.stall_ms))
		rt_complain("RDMATRACE_STALL=%s is not a number of seconds above 0 and up to %d; "
			    "using 10",
			    stall, LONGEST_STALL_SECONDS);

	/* Copies, because programs overwrite their environment to set a process title. */
	rt_config.log = (log ? strdup(log) : NULL) ?: rt_config.log;
	rt_config.mute = (mute ? strdup(mute) : NULL) ?: rt_config.mute;
	check_mute_list();
	if (rt_config.level != RT_LEVEL_OFF)
		rt_check_log();

	if (run) {
		rt_config.run = strtoull(run, &end, 16);
		rt_config.launch = *end == ':' ? strtoull(end + 1, NULL, 16) : 0;
	}
}
