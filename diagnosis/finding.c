#include "diagnosis/finding.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct rt_cause_info rt_causes[RT_CAUSE_COUNT] = {
#define RT_CAUSE(symbol, id, meaning, ...) [RT_CAUSE_##symbol] = { id, meaning },
#include "diagnosis/causes.def"
};

/* The old text is freed last, so it can be one of the arguments. */
__attribute__((format(printf, 2, 0))) static void replace(char **text, const char *format,
							  va_list args)
{
	char *old = *text;

	if (vasprintf(text, format, args) < 0)
		*text = NULL;
	free(old);
}

void rt_set_text(char **text, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	replace(text, format, args);
	va_end(args);
}

void rt_add_line(rt_lines *lines, const char *format, ...)
{
	char *line = NULL;
	va_list args;

	va_start(args, format);
	replace(&line, format, args);
	va_end(args);
	if (line && !RT_APPEND(*lines, line))
		free(line);
}

void rt_free_lines(rt_lines *lines)
{
	for (size_t i = 0; i < lines->count; i++)
		free(lines->item[i]);
	free(lines->item);
	*lines = (rt_lines){ 0 };
}

char *rt_join_lines(const rt_lines *lines, const char *separator)
{
	size_t size = 1;
	char *joined, *end;

	for (size_t i = 0; i < lines->count; i++)
		size += strlen(lines->item[i]) + strlen(separator);
	joined = end = calloc(1, size);
	for (size_t i = 0; joined && i < lines->count; i++)
		end = stpcpy(stpcpy(end, i ? separator : ""), lines->item[i]);
	return joined;
}

void rt_conclude(struct rt_finding *finding, enum rt_cause id, enum rt_confidence confidence,
		 const char *format, ...)
{
	va_list args;

	va_start(args, format);
	replace(&finding->cause, format, args);
	va_end(args);
	finding->id = id;
	finding->confidence = confidence;
	rt_free_lines(&finding->evidence);
	rt_free_lines(&finding->alternatives);
	free(finding->fix);
	finding->fix = NULL;
}

void rt_alternative(struct rt_finding *finding, enum rt_cause id)
{
	const char *meaning = rt_causes[id].meaning;

	rt_add_line(&finding->alternatives, "%s: %c%s.", rt_causes[id].id, tolower(meaning[0]),
		    meaning + 1);
}

void rt_finding_release(struct rt_finding *finding)
{
	free(finding->summary);
	free(finding->site);
	free(finding->where);
	free(finding->cause);
	free(finding->fix);
	rt_free_lines(&finding->evidence);
	rt_free_lines(&finding->alternatives);
	rt_free_lines(&finding->consequences);
	free(finding->ranks.item);
	*finding = (struct rt_finding){ 0 };
}
