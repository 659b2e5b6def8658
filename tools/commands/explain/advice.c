/* Narrows a symptom's causes by what else its line says, and says what to do next. */
#include <string.h>

#include "tools/commands/explain/explain.h"
#include "tools/common/output.h"

const struct rt_vendor_code *rt_vendor_code_in(const struct rt_log_message *message)
{
	static const struct rt_vendor_code none;

	return message->vendor > 0
		       ? rt_vendor_code(rt_adapter_named(message->family.text[0]
								 ? message->family.text
								 : message->device.text),
					(uint32_t)message->vendor)
		       : &none;
}

static bool matches_any(const char *patterns, const char *id)
{
	g_auto(GStrv) list = g_strsplit(patterns, " ", 0);

	for (char **pattern = list; *pattern; pattern++)
		if (g_pattern_match_simple(*pattern, id))
			return true;
	return false;
}

static bool is_from(const struct rt_log_message *message, const char *source)
{
	return !strcmp(message->source, source);
}

static bool is_link_local(const struct rt_name *gid)
{
	return g_str_has_prefix(gid->text, "fe80:");
}

static bool has_status(const struct rt_log_message *message, enum ibv_wc_status status)
{
	return message->reading.kind == RT_READING_STATUS && message->reading.value == (int)status;
}

/* Libraries in wide use do not get these wrong. */
static const char *ruled_out(const struct rt_log_message *message)
{
	bool is_library = is_from(message, "NCCL") || is_from(message, "UCX") ||
			  is_from(message, "NVSHMEM") || is_from(message, "Open MPI") ||
			  is_from(message, "libfabric");

	return is_library ? "pair.wrong-qpn pair.psn-mismatch pair.type-mismatch peer.not-ready "
			    "remote.rkey-byte-order "
			    "qp.attr-mask qp.bad-transition qp.iwarp-needs-cm mr.access-flags "
			    "local.no-write-access"
			  : "";
}

static const char *favoured(const struct rt_log_message *message)
{
	if (message->local_gid.text[0] && message->remote_gid.text[0] &&
	    (is_link_local(&message->local_gid) || is_link_local(&message->remote_gid)))
		return "qp.gid-index pair.address-mismatch"; /* no router passes these on */
	if (has_status(message, IBV_WC_LOC_PROT_ERR) && is_from(message, "NCCL"))
		return "local.device-path";
	if (has_status(message, IBV_WC_RETRY_EXC_ERR))
		return "peer.exited network.link-lost network.unreachable";
	if (message->reading.kind == RT_READING_ERRNO)
		return "mr.memlock-limit";
	if (has_status(message, IBV_WC_WR_FLUSH_ERR))
		return "flush.unexpected";
	/* From status 9 on, the peer is the usual suspect. */
	return message->reading.kind == RT_READING_STATUS &&
			       message->reading.value >= IBV_WC_REM_INV_REQ_ERR
		       ? "remote.* recv.*"
		       : "";
}

static bool fits(const struct rt_log_message *message, enum rt_cause id)
{
	const char *name = rt_catalogue[id].id;

	if (message->causes && !matches_any(message->causes, name))
		return false;
	if (message->causes && !(strchr(message->causes, '*') && message->reading.value))
		return true;
	if (!message->has_reading)
		return rt_vendor_code_in(message)->no_answer &&
		       matches_any("peer.exited peer.qp-destroyed network.unreachable "
				   "network.link-lost",
				   name);
	return rt_can_cause(id, &message->reading) && !matches_any(ruled_out(message), name);
}

GArray *rt_causes_of(const struct rt_log_message *message)
{
	GArray *ids = g_array_new(FALSE, FALSE, sizeof(int));
	g_autofree char *order =
		g_strjoin(" ", favoured(message), message->causes ?: "", "*", NULL);
	g_auto(GStrv) patterns = g_strsplit(order, " ", 0);
	bool listed[RT_CAUSE_COUNT] = { false };

	for (char **pattern = patterns; *pattern; pattern++) {
		for (int id = 0; id < RT_CAUSE_COUNT; id++) {
			if (listed[id] || !g_pattern_match_simple(*pattern, rt_catalogue[id].id) ||
			    !fits(message, id))
				continue;
			listed[id] = true;
			g_array_append_val(ids, id);
		}
	}
	return ids;
}

/* No text of the log goes into the command, since people paste it into a shell. */
struct rt_next_step rt_next_step_for(const struct rt_log *log)
{
	const struct rt_log_message *first =
		&((const struct rt_log_group *)log->groups->pdata[0])->first;
	g_autoptr(GArray) ids = rt_causes_of(first);
	const char *host = log->common_host ?: first->host.text;
	bool is_of_host = ids->len;

	for (guint i = 0; i < ids->len; i++)
		is_of_host &= matches_any("host.* mr.memlock-limit",
					  rt_catalogue[g_array_index(ids, int, i)].id);
	if (is_of_host || first->stage == RT_STAGE_DEVICE)
		return (struct rt_next_step){
			rt_format("rdmatrace doctor"),
			rt_format("check the devices, ports and limits on %s, from inside the "
				  "job's container if it has one",
				  *host ? rt_safe(host).text : "that host")
		};
	if (first->stage == RT_STAGE_TIMEOUT)
		return (struct rt_next_step){
			rt_format("rdmatrace attach --for 5 -o trace; rdmatrace report trace"),
			rt_format("run the job with LD_PRELOAD=librdmatrace.so, and when it hangs, "
				  "ask every host who waits for whom")
		};
	return (struct rt_next_step){
		rt_format("rdmatrace record -o trace -- PROGRAM; rdmatrace report trace"),
		rt_format(
			"record every rank, so that both ends of the connection can be compared")
	};
}
