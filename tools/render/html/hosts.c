/* The facts that were recorded about each host, and the list of processes. */
#include <string.h>

#include "tools/render/html/page.h"

#define MOST_HOSTS 64
#define MOST_PROCESSES 256
#define HOSTS_OPEN 2

/* Every fact is an event's payload, so the event table gives its columns. */
static void write_facts(struct rt_page *page, const char *title, enum rt_event_type type,
			const void *facts, size_t count, size_t size)
{
	const struct rt_field *fields = rt_payload_fields(type);
	struct rt_event event = { .type = type };

	if (!count)
		return;
	rt_html(page, "<h3>%s</h3><div class='wide'><table class='facts'><tr>", title);
	for (const struct rt_field *field = fields; field->name; field++)
		if (!rt_kind_of(type, field))
			rt_html(page, "<th>%s</th>", field->name);
	for (size_t i = 0; i < count; i++) {
		memcpy(&event.subject, (const char *)facts + i * size, size);
		rt_html(page, "</tr><tr>");
		for (const struct rt_field *field = fields; field->name; field++) {
			struct rt_text value = rt_field_text(&event, field);

			if (!rt_kind_of(type, field))
				rt_html(page, "<td>%s</td>",
					strcmp(value.text, "18446744073709551615") ? value.text
										   : "unlimited");
		}
	}
	rt_html(page, "</tr></table></div>");
}

#define FACTS(title, type, list)                                          \
	write_facts(page, title, RT_EV_##type, (list).item, (list).count, \
		    sizeof(struct rt_ev_##type))

static void write_devices(struct rt_page *page, const struct rt_process *process)
{
	g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(struct rt_ev_device));
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);

	RT_EACH_OBJECT(struct rt_device, device, process, RT_KIND_DEVICE)
		if (g_hash_table_add(names, device->facts.name.text))
			g_array_append_val(devices, device->facts);
	write_facts(page, "Device limits", RT_EV_device, devices->data, devices->len,
		    sizeof(struct rt_ev_device));
}

static void write_host(struct rt_page *page, const struct rt_process *process, bool open)
{
	const struct rt_host *host = &process->host;

	rt_html(page, "<details%s><summary><b>%s</b> as pid %u saw it</summary>",
		open ? " open" : "", process->start.host.text, process->pid);
	if (host->scanned && !host->devices.count && !host->ports.count)
		rt_html(page, "<p>It has no RDMA device.</p>");
	FACTS("Devices", host_device, host->devices);
	FACTS("Ports", port, host->ports);
	FACTS("GIDs", gid, host->gids);
	FACTS("Addresses", netdev_address, host->addresses);
	write_devices(page, process);
	write_facts(page, "Process limits", RT_EV_limits, &host->limits,
		    host->limits.page_size != 0, sizeof(host->limits));
	write_facts(page, "System", RT_EV_system, &host->system, host->system.kernel.text[0] != 0,
		    sizeof(host->system));
	FACTS("Software", software, host->software);
	if (host->variables.count)
		rt_html(page, "<h3>Variables</h3>");
	for (size_t i = 0; i < host->variables.count; i++)
		rt_html(page, "<div><code>%s</code></div>", host->variables.item[i] ?: "");
	fputs("</details>\n", page->out);
}

/* First the processes that a sequence diagram shows, and then the rest. */
static GPtrArray *processes_by_interest(const struct rt_page *page)
{
	GPtrArray *processes = g_ptr_array_new();

	for (int implicated = 1; implicated >= 0; implicated--)
		RT_EACH_ITEM(process, page->reader->processes)
			if (process->selected == implicated)
				g_ptr_array_add(processes, process->model);
	return processes;
}

void rt_html_hosts(struct rt_page *page)
{
	g_autoptr(GPtrArray) processes = processes_by_interest(page);
	g_autoptr(GHashTable) hosts = g_hash_table_new(g_str_hash, g_str_equal);

	if (!processes->len)
		return;
	rt_html(page, "<section id='hosts'><h2>Hosts</h2>");
	for (guint i = 0; i < processes->len; i++) {
		struct rt_process *process = processes->pdata[i];

		if (g_hash_table_add(hosts, process->start.host.text) &&
		    g_hash_table_size(hosts) <= MOST_HOSTS)
			write_host(page, process, g_hash_table_size(hosts) <= HOSTS_OPEN);
	}
	if (g_hash_table_size(hosts) > MOST_HOSTS)
		rt_html(page, "<p class='note'>Not shown: %s.</p>",
			rt_counted(g_hash_table_size(hosts) - MOST_HOSTS, "more host").text);
	fputs("</section>\n", page->out);
}

void rt_html_processes(struct rt_page *page)
{
	g_autoptr(GPtrArray) processes = processes_by_interest(page);

	if (!processes->len)
		return;
	rt_html(page, "<section id='processes'><h2>Processes</h2><div class='wide'><table "
		      "class='facts'><tr><th>rank</th><th>host</th><th>pid</th><th>command</"
		      "th><th>level</th><th>traced for</th><th>end</th></tr>");
	for (guint i = 0; i < MIN(processes->len, MOST_PROCESSES); i++) {
		const struct rt_process *process = processes->pdata[i];

		rt_html(page,
			"<tr><td>%s</td><td>%s</td><td>%u</td><td>%s</td><td>%s</td><td>%s</"
			"td><td>%s</td></tr>",
			process->start.rank < 0 ? "" : rt_format("%d", process->start.rank).text,
			process->start.host.text, process->pid, process->start.command ?: "",
			RT_NAME_OF(level, process->start.level),
			rt_seconds(process->last_time - process->first_time).text,
			rt_end_text(process).text);
	}
	rt_html(page, "</table></div>");
	if (processes->len > MOST_PROCESSES)
		rt_html(page, "<p class='note'>Not shown: %s.</p>",
			rt_counted(processes->len - MOST_PROCESSES, "more process").text);
	fputs("</section>\n", page->out);
}
