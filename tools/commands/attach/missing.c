/* Finds the processes that use RDMA and never made contact, and works out why. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/commands/attach/attach.h"
#include "tools/common/proc.h"

#define PROCESSES_NAMED 8

void rt_note_not_attached(struct rt_attach *attach, const char *why)
{
	rt_message("%s", why);
	rt_emit_note(&attach->client,
		     &(struct rt_event){ .type = RT_EV_not_attached,
					 .not_attached = { rt_name_of(g_get_host_name()), why } });
}

static bool has_heartbeat(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
	const char *tid;

	while (threads && (tid = g_dir_read_name(threads))) {
		g_autofree char *file = g_strdup_printf("task/%s/comm", tid);
		g_autofree char *name = rt_proc_file(pid, file, NULL);

		/* This command's own first thread has the same name. */
		if (!g_strcmp0(name, "rdmatrace\n") && strtol(tid, NULL, 10) != pid)
			return true;
	}
	return false;
}

static bool shares_network(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", pid);
	g_autofree char *theirs = g_file_read_link(path, NULL);
	g_autofree char *ours = g_file_read_link("/proc/self/ns/net", NULL);

	return !g_strcmp0(theirs, ours);
}

static const char *why_silent(pid_t pid)
{
	if (rt_state_of(pid) == 'T' || rt_state_of(pid) == 't')
		return "is stopped, so it cannot answer. If others hang, they may be waiting for "
		       "it";
	if (rt_has_setting(pid, "RDMATRACE_ATTACH=0"))
		return "was started with RDMATRACE_ATTACH=0";
	if (!shares_network(pid))
		return "is in another network namespace; run this inside its container, or as root";
	return "does not answer: it is frozen, gives the tracer no CPU, or has an older "
	       "librdmatrace.so";
}

/* NULL for a process that there is no reason to mention. */
static const char *why_missing(pid_t pid, bool none_recorded)
{
	g_autofree char *maps = rt_proc_file(pid, "maps", NULL);

	if (has_heartbeat(pid))
		return maps && *maps ? why_silent(pid)
		       : none_recorded
			       ? "belongs to another user; run this as that user, or as root"
			       : NULL;
	if (!none_recorded || !maps)
		return NULL;
	if (strstr(maps, "/librdmatrace.so"))
		return rt_has_setting(pid, "RDMATRACE_LEVEL=off")
			       ? "was started with RDMATRACE_LEVEL=off"
			       : "is preloaded, but has made no RDMA call";
	return strstr(maps, "/libibverbs")
		       ? "uses libibverbs, but was started without LD_PRELOAD=librdmatrace.so"
		       : NULL;
}

size_t rt_list_missing(struct rt_attach *attach)
{
	g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
	size_t count = 0;
	const char *entry;

	while (processes && (entry = g_dir_read_name(processes))) {
		pid_t pid = (pid_t)strtol(entry, NULL, 10);
		bool known = !pid || pid == getpid() ||
			     g_hash_table_contains(attach->answered, GINT_TO_POINTER(pid));
		const char *why = known ? NULL : why_missing(pid, !attach->recorded);
		g_autofree char *name = why ? rt_proc_file(pid, "comm", NULL) : NULL;

		if (name && !g_str_has_prefix(name, "rdmatrace") && count++ < PROCESSES_NAMED)
			rt_note_not_attached(
				attach,
				rt_format("pid %d (%s) %s", pid, g_strchomp(name), why).text);
	}
	if (count > PROCESSES_NAMED)
		rt_note_not_attached(attach, rt_format("%zu more processes were not recorded",
						       count - PROCESSES_NAMED)
						     .text);
	return count;
}
