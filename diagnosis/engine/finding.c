#include "diagnosis/engine/finding.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "diagnosis/engine/stack.h"

const struct rt_cause_info rt_causes[RT_CAUSE_COUNT] = {
#define RT_CAUSE(symbol, id, meaning, ...) [RT_CAUSE_##symbol] = { id, meaning },
#include "diagnosis/causes.def"
};

static void drop_values(struct rt_finding *finding, bool of_symptom)
{
	size_t kept = 0;

	RT_EACH_ITEM(value, finding->values) {
		if (value->of_symptom == of_symptom)
			free((char *)value->text);
		else
			finding->values.item[kept++] = *value;
	}
	finding->values.count = kept;
}

static struct rt_value *find_value(const struct rt_finding *finding, const char *name)
{
	return RT_FIND(finding->values, each, !strcmp(each->name, name));
}

void rt_set_values(struct rt_finding *finding, const struct rt_value *values)
{
	for (; values->name; values++) {
		struct rt_value *earlier = find_value(finding, values->name), value = *values;

		value.text = values->text ? strdup(values->text) : NULL;
		if (values->text && !value.text)
			continue;
		if (earlier) {
			free((char *)earlier->text);
			*earlier = value;
		} else if (!RT_APPEND(finding->values, value)) {
			free((char *)value.text);
		}
	}
}

void rt_take_symptom_values(struct rt_finding *finding, struct rt_finding *symptom)
{
	drop_values(finding, true);
	RT_EACH_ITEM(value, symptom->values) {
		value->of_symptom = true;
		if (find_value(finding, value->name) || !RT_APPEND(finding->values, *value))
			free((char *)value->text);
	}
	free(symptom->values.item);
}

void rt_conclude(struct rt_finding *finding, enum rt_cause id, enum rt_confidence confidence,
		 const char *format, ...)
{
	va_list args;

	va_start(args, format);
	rt_vset_text(&finding->cause, format, args);
	va_end(args);
	finding->id = id;
	finding->confidence = confidence;
	rt_free_lines(&finding->evidence);
	rt_free_lines(&finding->alternatives);
	drop_values(finding, false);
	finding->cited.count = 0;
	free(finding->fix);
	finding->fix = NULL;
}

void rt_alternative(struct rt_finding *finding, enum rt_cause id)
{
	const char *meaning = rt_causes[id].meaning;

	rt_candidate(finding, "%s: %c%s.", rt_causes[id].id,
		     meaning[0] >= 'A' && meaning[0] <= 'Z' ? meaning[0] - 'A' + 'a' : meaning[0],
		     meaning + 1);
}

void rt_cite(struct rt_finding *finding, const char *what, const struct rt_engine *engine,
	     const struct rt_site *site)
{
	if (site->stack && !RT_FIND(finding->cited, each, !strcmp(each->what, what)))
		(void)RT_APPEND(finding->cited, (struct rt_cited_call){ what, engine, *site });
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
	drop_values(finding, false);
	drop_values(finding, true);
	free(finding->values.item);
	free(finding->ranks.item);
	free(finding->cited.item);
	*finding = (struct rt_finding){ 0 };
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
	rt_lines lines = { 0 }, stacks = rt_stack_lines(finding);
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
	add_part(&lines, "stack:", stacks.item, stacks.count);
	rt_free_lines(&stacks);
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
