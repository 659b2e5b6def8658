/* The causes by symptom, and the manual's page of them. */
#include <stdio.h>
#include <string.h>

#include "tools/commands/explain/explain.h"

const struct rt_catalogue_entry rt_catalogue[RT_CAUSE_COUNT] = {
#define RT_CAUSE(symbol, ...) [RT_CAUSE_##symbol] = { __VA_ARGS__ },
#include "diagnosis/causes.def"
};

static bool call_fits(const char *symptom, const struct rt_reading *reading)
{
	g_auto(GStrv) parts = g_strsplit(symptom, ":", 2);
	const char *call = reading->name;

	if (!g_str_has_prefix(symptom, "ibv_") && !g_str_has_prefix(symptom, "rdma_"))
		return false;
	if (reading->value && g_strcmp0(parts[1], rt_constant_name(rt_error_names, reading->value)))
		return false;
	/* ibv_create_qp_ex and ibv_reg_mr_iova2 fail as their plain forms do. */
	return !call || g_pattern_match_simple(parts[0], call) ||
	       (g_str_has_prefix(call, parts[0]) && call[strlen(parts[0])] == '_');
}

static struct rt_text symptom_of(const struct rt_reading *reading)
{
	switch (reading->kind) {
	case RT_READING_STATUS:
		return rt_format("wc:%d", reading->value);
	case RT_READING_REJECT:
		return rt_format("reject:%d", reading->value);
	case RT_READING_CM_EVENT:
		return rt_format("cm:%s", rt_constant_name(rt_cm_event_names, reading->value) +
						  strlen("RDMA_CM_EVENT_"));
	case RT_READING_ASYNC_EVENT:
		return rt_format("async:%s",
				 rt_constant_name(rt_async_event_names, reading->value) +
					 strlen("IBV_EVENT_"));
	default:
		return rt_format("%s", reading->name ?: "");
	}
}

bool rt_can_cause(enum rt_cause id, const struct rt_reading *reading)
{
	g_auto(GStrv) symptoms = g_strsplit(rt_catalogue[id].symptoms, " ", 0);

	for (char **symptom = symptoms; *symptom; symptom++)
		if (reading->kind == RT_READING_ERRNO ? call_fits(*symptom, reading)
						      : !strcmp(*symptom, symptom_of(reading).text))
			return true;
	return false;
}

char *rt_symptoms_text(enum rt_cause id)
{
	static const char *const spellings[][2] = {
		{ "wc:", "status " },	{ "reject:", "reject " }, { "cm:", "" },
		{ "async:", "" },	{ "hang", "a hang" },	  { "silent", "no error at all" },
		{ "crash", "a crash" }, { "slow", "slowness" },	  { "", "" }
	};
	g_auto(GStrv) symptoms = g_strsplit(rt_catalogue[id].symptoms, " ", 0);
	GString *text = g_string_new("");

	for (char **symptom = symptoms; *symptom; symptom++) {
		size_t i = 0;

		while (!g_str_has_prefix(*symptom, spellings[i][0]))
			i++;
		g_string_append_printf(text, "%s%s%s", text->len ? ", " : "", spellings[i][1],
				       g_strdelimit(*symptom + strlen(spellings[i][0]), ":", ' '));
	}
	return g_string_free(text, FALSE);
}

void rt_print_catalogue(void)
{
	puts("# Causes\n\n"
	     "Every finding has one of these ids, which are stable. `rdmatrace explain` looks them "
	     "up by symptom, and\n"
	     "`rdmatrace explain --all` prints this page. A status is an `ibv_wc_status`.\n\n"
	     "| Id | Cause | Shows as | How to tell | Fix |\n|---|---|---|---|---|");
	for (int id = 0; id < RT_CAUSE_COUNT; id++) {
		const struct rt_catalogue_entry *entry = &rt_catalogue[id];
		g_autofree char *symptoms = rt_symptoms_text(id);

		printf("| `%s` | %s | %s | %s | %s |\n", entry->id, entry->meaning, symptoms,
		       entry->sign, entry->fix);
	}
}
