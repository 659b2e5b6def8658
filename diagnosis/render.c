#include "diagnosis/render.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The bytes of the UTF-8 character here, or 0 if there is none or it is a control character. */
static size_t printable_length(const unsigned char *c)
{
	size_t length = *c < 0x80 ? 1 : *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4;
	/* The second byte's range leaves out the C1 controls, overlong forms and surrogates. */
	int lowest = *c == 0xc2 || *c == 0xe0 ? 0xa0 : *c == 0xf0 ? 0x90 : 0x80;
	int highest = *c == 0xed ? 0x9f : *c == 0xf4 ? 0x8f : 0xbf;

	if (*c < ' ' || (*c >= 0x7f && *c < 0xc2) || *c > 0xf4)
		return 0;
	for (size_t i = 1; i < length; i++, lowest = 0x80, highest = 0xbf)
		if (c[i] < lowest || c[i] > highest)
			return 0;
	return length;
}

char *rt_make_printable(char *text)
{
	for (unsigned char *c = (unsigned char *)text; c && *c; c += printable_length(c))
		if (!printable_length(c))
			*c = '?';
	return text;
}

static void add_part(rt_lines *out, const char *label, char *const *lines, size_t count)
{
	for (size_t i = 0; i < count && lines[i]; i++)
		rt_add_line(out, "  %*s %s", (int)strlen(label), i ? "" : label, lines[i]);
}

char *rt_render(const struct rt_finding *finding, const char *prefix, bool colour)
{
	static const char *const colours[] = {
		[RT_INFO] = "\033[1;36m", [RT_WARNING] = "\033[1;33m", [RT_ERROR] = "\033[1;31m"
	};
	rt_lines lines = { 0 };
	char label[32], *body, *text = NULL;

	snprintf(label, sizeof(label),
		 "cause (%s):", rt_constant_name(rt_confidence_names, finding->confidence));
	rt_add_line(&lines, "%s [%s]", finding->summary ?: "", rt_causes[finding->id].id);
	add_part(&lines, "where:", &finding->where, 1);
	add_part(&lines, label, &finding->cause, 1);
	add_part(&lines, "evidence:", finding->evidence.item, finding->evidence.count);
	add_part(&lines, "candidates:", finding->alternatives.item, finding->alternatives.count);
	add_part(&lines, "fix:", &finding->fix, 1);
	add_part(&lines, "then:", finding->consequences.item, finding->consequences.count);
	for (size_t i = 0; i < lines.count; i++)
		rt_make_printable(lines.item[i]);

	body = rt_join_lines(&lines, "\n");
	if (body)
		rt_set_text(&text, "%s%s%s:%s %s\n", prefix,
			    colour ? colours[finding->severity] : "",
			    rt_constant_name(rt_severity_names, finding->severity),
			    colour ? "\033[0m" : "", body);
	free(body);
	rt_free_lines(&lines);
	return text;
}
