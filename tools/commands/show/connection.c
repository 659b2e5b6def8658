/* --qp: one connection, from both of its ends. */
#include <string.h>

#include "tools/commands/show/show.h"

struct search {
	struct rt_show *show;
	bool by_name;
	guint64 number;
	GHashTable *processes;
};

static void add_end(struct search *search, struct rt_end end)
{
	if (end.qp)
		g_hash_table_add(search->show->connection, (void *)end.qp);
	if (end.id)
		g_hash_table_add(search->show->connection, (void *)end.id);
	g_hash_table_add(search->processes,
			 rt_traced_process_of(&search->show->reader, end.engine));
}

static bool look_for_qp(void *data, struct rt_traced_process *process, const struct rt_event *event,
			int64_t time)
{
	struct search *search = data;
	enum rt_layout layout = rt_event_layout(event->type);
	const struct rt_label *label =
		layout == RT_LAYOUT_create_qp || layout == RT_LAYOUT_modify_qp
			? rt_qp_in(&process->labels, event)
			: NULL;
	struct rt_end ours, theirs;

	(void)time;
	if (!label || !label->qp ||
	    (search->by_name ? label->number : label->qp->made.qp_num) != search->number)
		return true;
	ours = rt_end_of_qp(process->engine, label->qp);
	theirs = rt_other_end(search->show->reader.job, ours);
	add_end(search, ours);
	if (theirs.engine)
		add_end(search, theirs);
	return true;
}

static bool parse(const char *text, struct search *search)
{
	bool hexadecimal = !g_ascii_strncasecmp(text, "0x", 2);

	search->by_name = g_str_has_prefix(text, "qp#");
	text += search->by_name ? strlen("qp#") : hexadecimal ? strlen("0x") : 0;
	return g_ascii_string_to_unsigned(text, hexadecimal ? 16 : 10, 0, UINT32_MAX,
					  &search->number, NULL);
}

bool rt_choose_connection(struct rt_show *show)
{
	g_autoptr(GHashTable) processes = g_hash_table_new(NULL, NULL);
	struct search search = { .show = show, .processes = processes };

	if (!parse(show->qp, &search))
		rt_usage_error("--qp %s is neither a QP number, such as 0x11, nor a name, such as "
			       "qp#3",
			       show->qp);
	show->connection = g_hash_table_new(NULL, NULL);
	if (!rt_reader_replay(&show->reader,
			      &(struct rt_replay){ .on_event = look_for_qp, .data = &search }))
		return false;
	if (!g_hash_table_size(processes)) {
		rt_message("there is no QP %s in these processes. `rdmatrace stats` lists the QPs",
			   show->qp);
		return false;
	}
	RT_EACH_ITEM(process, show->reader.processes)
		process->selected = g_hash_table_contains(processes, process);
	return true;
}

bool rt_is_on_connection(const struct rt_show *show, const struct rt_traced_process *process,
			 const struct rt_event *event)
{
	const struct rt_label *qp = rt_qp_in(&process->labels, event);
	const struct rt_label *id = rt_id_in(&process->labels, event);

	return (qp && g_hash_table_contains(show->connection, qp->qp)) ||
	       (id && g_hash_table_contains(show->connection, id->id));
}
