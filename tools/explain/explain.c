#include "tools/explain/explain.h"

#include <stdio.h>
#include <string.h>

#include "diagnosis/words.h"
#include "tools/command.h"

static struct rt_text heading_of(const struct rt_reading *reading)
{
	int value = reading->value;

	switch (reading->kind) {
	case RT_READING_STATUS:
		return rt_format("completion status %d, %s (\"%s\")", value,
				 rt_named(rt_wc_status_names, value).text,
				 rt_status_phrase(value) ?: "tag matching");
	case RT_READING_REJECT:
		return rt_format("reject reason %d, %s", value,
				 rt_named(rt_reject_reason_names, value).text);
	case RT_READING_CM_EVENT:
		return rt_format("CM event %d, %s", value, rt_named(rt_cm_event_names, value).text);
	case RT_READING_ASYNC_EVENT:
		return rt_format("asynchronous event %d, %s", value,
				 rt_named(rt_async_event_names, value).text);
	case RT_READING_ERRNO:
		if (!value)
			return rt_format("a failure of %s", reading->name ?: "a call");
		return rt_format("errno %d, %s (\"%s\")%s%s", value,
				 rt_named(rt_error_names, value).text, strerror(value),
				 reading->name ? ", from " : "", reading->name ?: "");
	default:
		return rt_format("%s", reading->name);
	}
}

static void print_advice(const struct rt_catalogue_entry *entry, const char *indent)
{
	printf("%ssign: %s.\n%sfix: %s.\n", indent, entry->sign, indent, entry->fix);
}

static void print_cause(enum rt_cause id)
{
	g_autofree char *symptoms = rt_symptoms_text(id);

	printf("%s: %s.\n", rt_catalogue[id].id, rt_catalogue[id].meaning);
	if (*symptoms)
		printf("  shows as: %s.\n", symptoms);
	print_advice(&rt_catalogue[id], "  ");
}

static void print_reading(const struct rt_reading *reading)
{
	/* From status 9 on the peer is the usual suspect, so its causes come first. */
	int first = reading->kind == RT_READING_STATUS && reading->value >= IBV_WC_REM_INV_REQ_ERR
			    ? RT_CAUSE_RKEY_UNKNOWN
			    : 0;
	bool any = false;

	printf("%s\n", heading_of(reading).text);
	if (rt_meaning_of(reading))
		printf("  %s\n", rt_meaning_of(reading));
	for (int i = 0; i < RT_CAUSE_COUNT; i++) {
		int id = (first + i) % RT_CAUSE_COUNT;

		if (!rt_can_cause(id, reading))
			continue;
		printf("%s  %s: %s.\n", any ? "" : "\n", rt_catalogue[id].id,
		       rt_catalogue[id].meaning);
		print_advice(&rt_catalogue[id], "    ");
		any = true;
	}
	if (reading->kind == RT_READING_ERRNO && reading->value == RT_REJECT_NO_LISTENER)
		puts("  From an RDMA library, this is reject reason 8 printed as an errno: see "
		     "cm.no-listener.");
	else if (!any && reading->kind == RT_READING_ERRNO)
		puts("  No cause is listed for it. Run the program with LD_PRELOAD=librdmatrace.so "
		     "to see the failed call, decoded.");
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "all", no_argument, NULL, 'a' }, { 0 } };
	g_autofree char *text = NULL;
	g_autoptr(GArray) readings = NULL;

	/* A status such as -110 is not an option. */
	if (!(argc > 1 && argv[1][0] == '-' &&
	      (g_ascii_isdigit(argv[1][1]) || argv[1][1] == 'E')) &&
	    rt_next_option(argc, argv, "+", options) != -1) {
		rt_print_catalogue();
		return 0;
	}
	if (optind == argc)
		rt_usage_error("explain needs a status, an errno, an event, a reject reason or a "
			       "finding id");
	text = g_strjoinv(" ", argv + optind);
	readings = rt_readings_of(text);
	if (!readings->len)
		rt_usage_error("\"%s\" holds no status, errno, event, reject reason, call or "
			       "finding id that is known",
			       text);
	for (guint i = 0; i < readings->len; i++) {
		const struct rt_reading *reading = &g_array_index(readings, struct rt_reading, i);

		if (i)
			putchar('\n');
		if (reading->kind == RT_READING_CAUSE)
			print_cause(reading->value);
		else
			print_reading(reading);
	}
	return 0;
}

const struct rt_command rt_explain_command = {
	.name = "explain",
	.purpose = "say what a status, errno, event or finding id means",
	.help = "usage: rdmatrace explain WHAT...\n"
		"\n"
		"Prints what WHAT means, its causes, and how to tell them apart. It takes a\n"
		"completion status, an errno with or without its call, an event, a reject reason,\n"
		"a finding id or a pasted error line, in any letter case. A bare number gets each\n"
		"of its readings.\n"
		"\n"
		"  --all  print every cause, as a Markdown table\n"
		"\n"
		"Exits 0, or 2 if it recognizes nothing.\n"
		"\n"
		"example: rdmatrace explain wc 12\n"
		"example: rdmatrace explain rdma_resolve_route ENODEV\n",
	.run = run,
};
