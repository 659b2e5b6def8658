#include "preload/runtime/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tracepoints/launcher.h"
#include "tracepoints/mailbox.h"
#include "preload/runtime/log_file.h"

#define LONGEST_STALL_SECONDS 1000000

struct rt_config rt_config;

static const char *setting(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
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

/* The name is made absolute, because the program may change directory later. */
static const char *choose_log(const char *log, rt_lines *complaints)
{
	char folder[PATH_MAX], *absolute = NULL;

	if (!log || !strcasecmp(log, "stderr"))
		return "stderr";
	if (!strcasecmp(log, "none"))
		return "none";
	if (log[0] == '/')
		rt_set_text(&absolute, "%s", log);
	else
		rt_set_text(&absolute, "%s/%s", getcwd(folder, sizeof(folder)) ?: ".", log);
	if (!absolute || rt_log_is_writable(absolute))
		return absolute ?: "stderr";
	rt_add_line(complaints, "RDMATRACE_LOG=%s cannot be written (%s); using stderr", absolute,
		    errno == ELOOP ? "it is behind another user's symbolic link" : strerror(errno));
	free(absolute);
	return "stderr";
}

/* Returns true for the second word. The first is the default. */
static bool is_second(const char *name, const char *first, const char *second, rt_lines *complaints)
{
	const char *value = setting(name) ?: first;

	if (strcasecmp(value, first) != 0 && strcasecmp(value, second) != 0)
		rt_add_line(complaints, "%s=%s is not %s or %s; using %s", name, value, first,
			    second, first);
	return !strcasecmp(value, second);
}

/* A copy, because programs overwrite their environment to set a process title. */
static const char *copy_of(const char *name)
{
	return (setting(name) ? strdup(setting(name)) : NULL) ?: "";
}

static rt_faults read_faults(rt_lines *complaints)
{
	rt_faults all = { 0 }, own = { 0 };
	struct rt_text mistake;

	if (!rt_parse_faults(setting("RDMATRACE_INJECT") ?: "", &all, &mistake))
		rt_add_line(complaints, "RDMATRACE_INJECT: %s. Nothing is injected", mistake.text);
	RT_EACH_ITEM(fault, all)
		if (fault->rank < 0 || fault->rank == rt_launcher_rank())
			(void)RT_APPEND(own, *fault);
	free(all.item);
	return own;
}

struct rt_config rt_read_config(rt_lines *complaints)
{
	struct rt_config config = { .level = RT_LEVEL_ERRORS, .log = "stderr", .stall_ms = 10000 };
	const char *level = setting("RDMATRACE_LEVEL"), *stall = setting("RDMATRACE_STALL");
	const char *run = setting(RT_RUN_VARIABLE);
	char *end;
	int value;

	if (level && rt_constant_value(rt_level_names, level, &value))
		config.level = value;
	else if (level)
		rt_add_line(complaints,
			    "RDMATRACE_LEVEL=%s is not off, control, errors or full; using errors",
			    level);
	if (stall && !parse_seconds(stall, &config.stall_ms))
		rt_add_line(complaints,
			    "RDMATRACE_STALL=%s is not a number of seconds above 0 and up to %d; "
			    "using 10",
			    stall, LONGEST_STALL_SECONDS);
	if (config.level != RT_LEVEL_OFF)
		config.log = choose_log(setting("RDMATRACE_LOG"), complaints);
	config.colour = !setting("NO_COLOR") && strcmp(setting("TERM") ?: "", "dumb") != 0;
	config.mute = copy_of("RDMATRACE_MUTE");
	config.mailbox = copy_of(RT_MAILBOX_VARIABLE);
	config.json = is_second("RDMATRACE_FORMAT", "text", "json", complaints);
	config.attach = !is_second("RDMATRACE_ATTACH", "1", "0", complaints);
	config.stacks = !is_second("RDMATRACE_STACKS", "1", "0", complaints);
	config.check = is_second("RDMATRACE_CHECK", "0", "1", complaints);
	if (config.level != RT_LEVEL_OFF)
		config.faults = read_faults(complaints);
	/* Both need to see the posts and the polls. */
	if (config.level == RT_LEVEL_CONTROL && (config.check || config.faults.count))
		config.level = RT_LEVEL_ERRORS;
	if (run) {
		config.run = strtoull(run, &end, 16);
		config.launch = *end == ':' ? strtoull(end + 1, NULL, 16) : 0;
	}
	return config;
}
