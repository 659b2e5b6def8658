/* What `explain` says, for people. */
#include <string.h>

#include "tools/commands/explain/explain.h"
#include "tools/common/output.h"

#define GROUPS_SHOWN 20
#define NAMES_SHOWN 4
#define RANKS_SHOWN 16

struct rt_text rt_reading_text(const struct rt_reading *reading)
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

void rt_print_cause(enum rt_cause id)
{
	g_autofree char *symptoms = rt_symptoms_text(id);

	printf("%s: %s.\n", rt_catalogue[id].id, rt_catalogue[id].meaning);
	if (*symptoms)
		printf("  shows as: %s.\n", symptoms);
	print_advice(&rt_catalogue[id], "  ");
}

void rt_print_reading(const struct rt_reading *reading)
{
	/* From status 9 on the peer is the usual suspect, so its causes come first. */
	int first = reading->kind == RT_READING_STATUS && reading->value >= IBV_WC_REM_INV_REQ_ERR
			    ? RT_CAUSE_RKEY_UNKNOWN
			    : 0;
	bool any = false;

	printf("%s\n", rt_reading_text(reading).text);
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

static void print_names(const char *noun, GHashTable *tally)
{
	g_autoptr(GList) names =
		g_list_sort(g_hash_table_get_keys(tally), (GCompareFunc)strverscmp);
	guint count = g_hash_table_size(tally), shown = 0;

	if (!count)
		return;
	printf("  %s%s:", noun, count > 1 ? "s" : "");
	for (const GList *name = names; name && shown < NAMES_SHOWN; name = name->next)
		printf("%s %s", shown++ ? "," : "", rt_safe(name->data).text);
	if (count > shown)
		printf(" and %u more", count - shown);
	putchar('\n');
}

static void print_details(const struct rt_log_group *group)
{
	const struct rt_log_message *message = &group->first;
	const char *meaning = rt_vendor_code_in(message)->meaning;

	if (message->vendor > 0)
		printf("  vendor code: 0x%" PRIx64 " (%" PRId64 ")%s%s\n", message->vendor,
		       message->vendor, meaning ? ", " : "", meaning ?: "");
	print_names("host", group->hosts);
	print_names("rank", group->ranks);
	print_names("device", group->devices);
	print_names("peer", group->peers);
	if (group->count == 1 && message->port >= 0)
		printf("  port: %" PRId64 "\n", message->port);
	if (group->count == 1 && message->qp >= 0)
		printf("  QP: 0x%" PRIx64 "\n", message->qp);
	if (group->count == 1 && message->operation.text[0])
		printf("  operation: %s\n", rt_safe(message->operation.text).text);
	if (message->local_gid.text[0])
		printf("  GIDs%s: from %s to %s\n", group->count > 1 ? " of the first" : "",
		       rt_safe(message->local_gid.text).text,
		       rt_safe(message->remote_gid.text).text);
	if (message->garbage)
		printf("  Ignore its %s: a failed completion has garbage there.\n",
		       message->garbage);
}

static void print_causes(const struct rt_log_message *message, bool in_full)
{
	g_autoptr(GArray) ids = rt_causes_of(message);

	for (guint i = 0; i < ids->len; i++) {
		const struct rt_catalogue_entry *entry = &rt_catalogue[g_array_index(ids, int, i)];

		if (in_full) {
			printf("%s  %s: %s.\n", i ? "" : "\n", entry->id, entry->meaning);
			print_advice(entry, "    ");
		} else if (i < NAMES_SHOWN) {
			printf("%s %s%s", i ? "," : "  by itself, it could be:", entry->id,
			       i + 1 == MIN(ids->len, NAMES_SHOWN) ? "\n" : "");
		}
	}
	if (in_full && message->reading.kind == RT_READING_ERRNO &&
	    message->reading.value == RT_REJECT_NO_LISTENER)
		puts("  From an RDMA library, this is reject reason 8 printed as an errno: see "
		     "cm.no-listener.");
}

static void print_group(const struct rt_log_group *group, bool is_first, bool is_alone)
{
	static const char *const roles[RT_STAGES] = { [RT_STAGE_SILENCE] = "probably follows",
						      [RT_STAGE_FLUSH] = "follows",
						      [RT_STAGE_TIMEOUT] = "follows",
						      [RT_STAGE_AFTERMATH] = "follows",
						      [RT_STAGE_REMARK] = "may be harmless" };
	const struct rt_log_message *message = &group->first;
	const char *role = roles[message->stage] ?: "also";

	if (is_first && message->stage != RT_STAGE_REMARK)
		role = message->stage < RT_STAGE_FLUSH ? "likely first cause"
						       : "earliest sign, though no cause";
	if (!is_alone)
		printf("\n%s: ", role);
	printf("%s, from %s\n",
	       message->has_reading ? rt_reading_text(&message->reading).text
				    : rt_stage_texts[message->stage].meaning,
	       message->source);
	if (!is_alone)
		printf("  line %" PRIu64 "%s: %s\n", group->line_number,
		       group->count > 1 ? rt_format(", and %" PRIu64 " more", group->count - 1).text
					: "",
		       group->line);
	if (is_first && message->has_reading && rt_meaning_of(&message->reading))
		printf("  %s\n", rt_meaning_of(&message->reading));
	if (message->note)
		printf("  %s\n", message->note);
	print_details(group);
	if (is_first || message->stage <= RT_STAGE_SILENCE)
		print_causes(message, is_first);
}

static void print_common(const struct rt_log *log)
{
	if (log->common_host || log->common_peer || log->common_device || log->silent_ranks->len)
		putchar('\n');
	if (log->common_peer)
		printf("in common: the first errors name the peer %s. Look at that host first.\n",
		       rt_safe(log->common_peer).text);
	if (log->common_host)
		printf("in common: the first errors come from the host %s.\n",
		       rt_safe(log->common_host).text);
	if (log->common_device)
		printf("in common: the first errors are on a device called %s.\n",
		       rt_safe(log->common_device).text);
	for (guint i = 0; i < log->silent_ranks->len && i < RANKS_SHOWN; i++)
		printf("%s %u",
		       i ? ","
			 : "in common: the others may have waited for a rank that reports no "
			   "time-out:",
		       g_array_index(log->silent_ranks, guint, i));
	if (log->silent_ranks->len)
		puts(log->silent_ranks->len > RANKS_SHOWN ? " and more." : ".");
}

void rt_print_log(const struct rt_log *log)
{
	struct rt_next_step next = rt_next_step_for(log);
	bool is_alone = log->lines == 1 && log->known == 1;

	if (!is_alone)
		printf("%s, with %s of %s\n", rt_counted(log->lines, "line").text,
		       rt_counted(log->known, "known message").text,
		       rt_counted(log->groups->len, "kind").text);
	for (guint i = 0; i < log->groups->len && i < GROUPS_SHOWN; i++)
		print_group(log->groups->pdata[i], !i, is_alone);
	if (log->groups->len > GROUPS_SHOWN)
		printf("\nand %u more kinds; see --json\n", log->groups->len - GROUPS_SHOWN);
	print_common(log);
	printf("\nTo settle it, %s:\n  %s\n", next.purpose.text, next.command.text);
}
