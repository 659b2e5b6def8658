#include "tools/common/output.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "tools/common/command.h"

/* Format characters include those that reverse the direction of text. */
static bool steers_terminal(gunichar character)
{
	return g_unichar_iscntrl(character) || g_unichar_type(character) == G_UNICODE_FORMAT;
}

char *rt_safe_copy(const char *text)
{
	char *copy = g_utf8_make_valid(text ?: "", -1), *to = copy;

	for (const char *from = copy, *next; *from; from = next) {
		next = g_utf8_next_char(from);
		if (steers_terminal(g_utf8_get_char(from)))
			*to++ = '?';
		else
			to = (char *)memmove(to, from, next - from) + (next - from);
	}
	*to = '\0';
	return copy;
}

struct rt_text rt_safe(const char *text)
{
	g_autofree char *copy = rt_safe_copy(text);
	struct rt_text safe = rt_format("%s", copy);
	const char *end;

	g_utf8_validate(safe.text, -1, &end); /* it can have been cut inside a character */
	*(char *)end = '\0';
	return safe;
}

static struct rt_text scaled(double value, double step, const char *const *units)
{
	bool whole = value < step;

	for (; value >= step - 0.5 && units[1] && !whole; units++)
		value /= step;
	return rt_format("%.*f %s",
			 whole || value >= 99.95 ? 0
			 : value >= 9.995	 ? 1
						 : 2,
			 value, *units);
}

struct rt_text rt_duration_text(int64_t ns)
{
	return scaled((double)ns, 1000, (const char *const[]){ "ns", "us", "ms", "s", NULL });
}

struct rt_text rt_size_text(uint64_t bytes)
{
	return scaled((double)bytes, 1024,
		      (const char *const[]){ "B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL });
}

static struct rt_text decimal(int64_t value, int decimals)
{
	uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value, unit = 1;

	for (int i = 0; i < decimals; i++)
		unit *= 10;
	return rt_format("%s%" PRIu64 ".%0*" PRIu64, value < 0 ? "-" : "", magnitude / unit,
			 decimals, magnitude % unit);
}

struct rt_text rt_time_text(int64_t ns)
{
	return decimal(ns / 1000, 6);
}

struct rt_text rt_process_text(const char *host, uint32_t pid, int32_t rank)
{
	struct rt_text label = rank < 0 ? (struct rt_text){ "" } : rt_format("r%d ", rank);

	rt_extend(&label, "%s:%u", rt_safe(host).text, pid);
	return label;
}

const char *rt_without_prefix(const char *text, const char *prefix)
{
	return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : text;
}

json_object *rt_json_text(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text ?: "", -1);

	return json_object_new_string(valid);
}

json_object *rt_json_lines(const rt_lines *lines)
{
	json_object *array = json_object_new_array();

	for (size_t i = 0; i < lines->count; i++)
		json_object_array_add(array, rt_json_text(lines->item[i]));
	return array;
}

json_object *rt_json_decimal(int64_t value, int decimals)
{
	struct rt_text digits = decimal(value, decimals);

	/* Only the digits are ever read. */
	return json_object_new_double_s(0, digits.text);
}

void rt_json_identify(json_object *object, const struct rt_process *process)
{
	RT_SET_TEXT(object, "host", process->start.host.text);
	RT_SET_NUMBER(object, "pid", process->pid);
	RT_SET(object, "rank",
	       process->start.rank < 0 ? NULL : json_object_new_int(process->start.rank));
}

void rt_json_write(FILE *out, json_object *object, bool pretty)
{
	const char *text = json_object_to_json_string_ext(
		object, JSON_C_TO_STRING_NOSLASHESCAPE |
				(pretty ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0));
	const char *written = text;

	/* json-c escapes only the controls below the space. */
	for (; *text; text = g_utf8_next_char(text)) {
		gunichar character = (unsigned char)*text < 0x7f ? ' ' : g_utf8_get_char(text);

		if (character == ' ' || character > 0xffff || !steers_terminal(character))
			continue;
		fwrite(written, 1, text - written, out);
		fprintf(out, "\\u%04x", character);
		written = g_utf8_next_char(text);
	}
	fputs(written, out);
	json_object_put(object);
}

bool rt_use_colour(void)
{
	const char *no_colour = getenv("NO_COLOR");

	return isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
	       g_strcmp0(getenv("TERM"), "dumb") != 0;
}

/* What is made from a trace holds memory keys too, so only its owner may read it. */
static FILE *create_private(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	struct stat info;

	if (fd >= 0 && !fstat(fd, &info) && S_ISREG(info.st_mode))
		fchmod(fd, info.st_mode & S_IRWXU);
	return fd < 0 ? NULL : fdopen(fd, "w");
}

FILE *rt_create_output(const char *path)
{
	FILE *out = strcmp(path, "-") ? create_private(path) : stdout;

	if (!out)
		rt_message("cannot write %s: %s", path, strerror(errno));
	return out;
}

bool rt_close_output(FILE *out, const char *path)
{
	bool failed;

	if (out == stdout)
		return true; /* main() checks it */
	failed = ferror(out);
	failed |= fclose(out) != 0;
	if (failed)
		rt_message("cannot write %s: %s", path, strerror(errno));
	return !failed;
}
