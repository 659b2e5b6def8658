/* What `stats` prints. The keys are public: add to them, never rename or remove. */
#include <string.h>

#include "tools/commands/stats/stats.h"
#include "tools/render/report.h"

#define ITEM(pointer) (*(void *const *)(pointer))

static GPtrArray *sorted(GPtrArray *items, GCompareFunc order)
{
	g_ptr_array_sort(items, order);
	return items;
}

static json_object *process_row(const struct rt_traced_process *process)
{
	json_object *row = process ? json_object_new_object() : NULL;

	if (row)
		rt_json_identify(row, process->model);
	return row;
}

static json_object *with_percentiles(json_object *row, const struct rt_histogram *times)
{
	RT_SET_NUMBER(row, "count", times->count);
	RT_SET_NUMBER(row, "min_ns", times->min);
	RT_SET_NUMBER(row, "p50_ns", rt_histogram_quantile(times, 500));
	RT_SET_NUMBER(row, "p90_ns", rt_histogram_quantile(times, 900));
	RT_SET_NUMBER(row, "p99_ns", rt_histogram_quantile(times, 990));
	RT_SET_NUMBER(row, "p999_ns", rt_histogram_quantile(times, 999));
	RT_SET_NUMBER(row, "max_ns", times->max);
	return row;
}

static GPtrArray *used(struct rt_histogram *histograms, size_t count)
{
	GPtrArray *items = g_ptr_array_new();

	for (size_t i = 0; i < count; i++)
		if (histograms[i].count)
			g_ptr_array_add(items, &histograms[i]);
	return items;
}

static int by_time_taken(const void *first, const void *second)
{
	const struct rt_call_figures *a = ITEM(first), *b = ITEM(second);

	return RT_COMPARE(b->total, a->total);
}

static GPtrArray *calls(struct rt_stats *stats)
{
	GPtrArray *items = g_ptr_array_new();

	for (int type = 0; type < RT_EV_COUNT; type++)
		if (stats->calls[type].count)
			g_ptr_array_add(items, &stats->calls[type]);
	return sorted(items, by_time_taken);
}

static json_object *call_row(const struct rt_stats *stats, const void *item)
{
	const struct rt_call_figures *call = item;
	json_object *row = json_object_new_object();

	RT_SET_TEXT(row, "name", rt_event_name(call - stats->calls));
	RT_SET_NUMBER(row, "count", call->count);
	RT_SET_NUMBER(row, "errors", call->errors);
	RT_SET_NUMBER(row, "nested", call->nested);
	RT_SET_NUMBER(row, "total_ns", call->total);
	RT_SET_NUMBER(row, "mean_ns", call->total / call->count);
	RT_SET_NUMBER(row, "max_ns", call->max);
	return row;
}

static void add_traffic(json_object *row, const struct rt_counts *counts, uint64_t completions)
{
	RT_SET_NUMBER(row, "send_requests", counts->send_requests);
	RT_SET_NUMBER(row, "recv_requests", counts->recv_requests);
	RT_SET_NUMBER(row, "completions", completions);
	RT_SET_NUMBER(row, "send_completions", counts->send_completions);
	RT_SET_NUMBER(row, "recv_completions", counts->recv_completions);
	RT_SET_NUMBER(row, "failed_completions", counts->failed_completions);
	RT_SET_NUMBER(row, "flushed_completions", counts->flushed_completions);
	RT_SET_NUMBER(row, "send_bytes", counts->send_bytes);
	RT_SET_NUMBER(row, "recv_bytes", counts->recv_bytes);
	RT_SET_NUMBER(row, "empty_polls", counts->empty_polls);
}

static void add_connection(json_object *row, const struct rt_counts *counts, bool exact,
			   bool traced)
{
	add_traffic(row, counts,
		    counts->send_completions + counts->recv_completions +
			    counts->failed_completions + counts->flushed_completions);
	RT_SET_NUMBER(row, "deepest_send_queue", counts->deepest_send);
	RT_SET_NUMBER(row, "deepest_recv_queue", counts->deepest_recv);
	RT_SET_FLAG(row, "exact", exact);
	RT_SET_FLAG(row, "fully_traced", traced);
}

/* What failed comes first, and then the busiest. */
static int by_interest(struct rt_counts a, struct rt_counts b)
{
	return RT_COMPARE(b.failed_completions > 0, a.failed_completions > 0)
		       ?: RT_COMPARE(b.send_bytes + b.recv_bytes, a.send_bytes + a.recv_bytes)
		       ?: RT_COMPARE(b.completions + b.recv_requests, a.completions + a.recv_requests);
}

static int queues_by_interest(const void *first, const void *second)
{
	const struct rt_queue_figures *a = ITEM(first), *b = ITEM(second);

	return by_interest(rt_counts_of(a), rt_counts_of(b))
		       ?: RT_COMPARE(a->process->index, b->process->index)
		       ?: RT_COMPARE(a->number, b->number);
}

static int pairs_by_interest(const void *first, const void *second)
{
	const struct rt_pair_figures *a = ITEM(first), *b = ITEM(second);

	return by_interest(a->counts, b->counts);
}

static GPtrArray *pairs(struct rt_stats *stats)
{
	return sorted(g_ptr_array_ref(stats->pairs), pairs_by_interest);
}

static json_object *pair_row(G_GNUC_UNUSED const struct rt_stats *stats, const void *item)
{
	const struct rt_pair_figures *pair = item;
	json_object *row = process_row(pair->process);

	RT_SET(row, "peer", process_row(pair->peer));
	RT_SET_NUMBER(row, "qps", pair->qps);
	add_connection(row, &pair->counts, pair->exact, pair->traced);
	RT_SET_FLAG(row, "depth_exact", pair->depth_known);
	return row;
}

static json_object *queue_name(const struct rt_queue_figures *queue)
{
	return queue ? rt_json_text(rt_format("%s#%u", queue->kind, queue->number).text) : NULL;
}

static json_object *queue_row(const struct rt_queue_figures *queue)
{
	json_object *row = process_row(queue->process);

	RT_SET(row, "name", queue_name(queue));
	RT_SET_FLAG(row, "direct", queue->direct);
	return row;
}

static GPtrArray *qps(struct rt_stats *stats)
{
	return sorted(g_ptr_array_ref(stats->qps), queues_by_interest);
}

static json_object *qp_row(G_GNUC_UNUSED const struct rt_stats *stats, const void *item)
{
	const struct rt_queue_figures *qp = item;
	json_object *row = queue_row(qp), *peer = process_row(qp->peer);
	struct rt_counts counts = rt_counts_of(qp);
	struct rt_text type = rt_named(rt_qp_type_names, qp->qp_type);

	RT_SET_NUMBER(row, "qp_num", qp->qp_num);
	RT_SET_TEXT(row, "type", rt_without_prefix(type.text, "IBV_QPT_"));
	RT_SET_TEXT(row, "transport",
		    qp->transport ? RT_NAME_OF(qp_transport, qp->transport)
				  : rt_without_prefix(type.text, "IBV_QPT_"));
	RT_SET(row, "send_cq", queue_name(qp->cqs[0]));
	RT_SET(row, "recv_cq", queue_name(qp->cqs[1] ?: qp->cqs[0]));
	RT_SET(row, "srq", queue_name(qp->srq));
	if (peer)
		RT_SET(peer, "qp_num",
		       qp->peer_qp_num ? json_object_new_uint64(qp->peer_qp_num) : NULL);
	RT_SET(row, "peer", peer);
	add_connection(row, &counts, rt_is_exact(qp), rt_is_fully_traced(qp));
	RT_SET_FLAG(row, "depth_exact", rt_knows_depth(qp));
	RT_SET(row, "latency",
	       qp->latency.count ? with_percentiles(json_object_new_object(), &qp->latency) : NULL);
	return row;
}

static GPtrArray *cqs(struct rt_stats *stats)
{
	return sorted(g_ptr_array_ref(stats->cqs), queues_by_interest);
}

static json_object *cq_row(G_GNUC_UNUSED const struct rt_stats *stats, const void *item)
{
	json_object *row = queue_row(item);

	RT_SET_NUMBER(row, "completions", rt_counts_of(item).completions);
	RT_SET_NUMBER(row, "empty_polls", rt_counts_of(item).empty_polls);
	RT_SET_FLAG(row, "exact", rt_is_exact(item));
	return row;
}

static GPtrArray *srqs(struct rt_stats *stats)
{
	return sorted(g_ptr_array_ref(stats->srqs), queues_by_interest);
}

static json_object *srq_row(G_GNUC_UNUSED const struct rt_stats *stats, const void *item)
{
	json_object *row = queue_row(item);

	RT_SET_NUMBER(row, "recv_requests", rt_counts_of(item).recv_requests);
	RT_SET_NUMBER(row, "deepest_recv_queue", rt_counts_of(item).deepest_recv);
	RT_SET_FLAG(row, "exact", rt_is_exact(item));
	RT_SET_FLAG(row, "fully_traced", rt_is_fully_traced(item));
	RT_SET_FLAG(row, "depth_exact", rt_knows_depth(item));
	return row;
}

static GPtrArray *latencies(struct rt_stats *stats)
{
	return used(stats->latencies, RT_OPCODES);
}

static json_object *latency_row(const struct rt_stats *stats, const void *item)
{
	int opcode = (int)((const struct rt_histogram *)item - stats->latencies);
	json_object *row = json_object_new_object();

	RT_SET_TEXT(row, "opcode", RT_NAME_OF(wr_opcode, opcode));
	return with_percentiles(row, item);
}

static int by_peak(const void *first, const void *second)
{
	const struct rt_pinned *a = ITEM(first), *b = ITEM(second);

	return RT_COMPARE(b->peak, a->peak);
}

static GPtrArray *pinned(struct rt_stats *stats)
{
	GPtrArray *items = g_ptr_array_new();

	for (guint i = 0; i < stats->reader.processes.count; i++)
		if (stats->pinned[i].peak)
			g_ptr_array_add(items, &stats->pinned[i]);
	return sorted(items, by_peak);
}

static json_object *pinned_row(G_GNUC_UNUSED const struct rt_stats *stats, const void *item)
{
	const struct rt_pinned *memory = item;
	json_object *row = process_row(memory->process);

	RT_SET_NUMBER(row, "peak_bytes", memory->peak);
	RT_SET_NUMBER(row, "peak_regions", memory->regions);
	RT_SET(row, "peak_time", rt_json_decimal(memory->time / 1000, 6));
	RT_SET_NUMBER(row, "end_bytes", memory->at_end);
	return row;
}

static GPtrArray *phases(struct rt_stats *stats)
{
	return used(stats->phases, RT_PHASE_COUNT);
}

static json_object *phase_row(const struct rt_stats *stats, const void *item)
{
	const struct rt_phase_name *name =
		&rt_phase_names[(const struct rt_histogram *)item - stats->phases];
	json_object *row = json_object_new_object();

	RT_SET_TEXT(row, "phase", name->key);
	RT_SET_TEXT(row, "meaning", name->meaning);
	return with_percentiles(row, item);
}

static int by_size(const void *first, const void *second)
{
	const struct rt_leak *a = ITEM(first), *b = ITEM(second);

	return RT_COMPARE(b->certain, a->certain) ?: RT_COMPARE(b->bytes, a->bytes)
		       ?: RT_COMPARE(b->count, a->count) ?: strcmp(a->kind, b->kind)
		       ?: strcmp(a->site, b->site);
}

static GPtrArray *leaks(struct rt_stats *stats)
{
	return sorted(g_ptr_array_ref(stats->leaks), by_size);
}

static json_object *leak_row(G_GNUC_UNUSED const struct rt_stats *stats, const void *item)
{
	const struct rt_leak *leak = item;
	json_object *row = json_object_new_object();

	RT_SET_TEXT(row, "kind", leak->kind);
	RT_SET_NUMBER(row, "count", leak->count);
	RT_SET(row, "bytes", leak->bytes ? json_object_new_uint64(leak->bytes) : NULL);
	RT_SET_TEXT(row, "call", rt_event_name(leak->call));
	RT_SET_TEXT(row, "site", leak->site);
	RT_SET(row, "callers", *leak->callers ? rt_json_text(leak->callers) : NULL);
	RT_SET(row, "stack", rt_json_stack(leak->engine, &leak->made));
	RT_SET_NUMBER(row, "processes", leak->processes);
	RT_SET(row, "first_process", process_row(leak->first));
	RT_SET_TEXT(row, "alive_at", leak->certain ? "exit" : "end of trace");
	return row;
}

/* Completions are added up over the CQs, since not every one says which QP it is for. */
json_object *rt_stats_totals(const struct rt_stats *stats)
{
	const GPtrArray *lists[] = { stats->qps, stats->srqs, stats->cqs };
	json_object *totals = json_object_new_object();
	struct rt_counts sum = { 0 };
	bool exact = true, traced = true;

	for (size_t i = 0; i < RT_COUNT(lists); i++) {
		for (guint j = 0; j < lists[i]->len; j++) {
			const struct rt_queue_figures *queue = lists[i]->pdata[j];
			struct rt_counts counts = rt_counts_of(queue);

			counts.empty_polls = queue->counted.empty_polls;
			rt_add_counts(&sum, &counts);
			exact &= queue->final && !queue->direct;
			traced &= rt_is_fully_traced(queue);
		}
	}
	add_traffic(totals, &sum, sum.completions);
	RT_SET_FLAG(totals, "exact", exact);
	RT_SET_FLAG(totals, "fully_traced", traced);
	return totals;
}

// clang-format off
#define COLUMNS(...) (const struct rt_column[]){ __VA_ARGS__, { 0 } }
#define PROCESS { "process", NULL, RT_AS_PROCESS }
#define TRAFFIC							\
	{ "peer", "peer", RT_AS_PROCESS },			\
	{ "sends", "send_requests", RT_AS_COUNT },		\
	{ "recvs", "recv_requests", RT_AS_COUNT },		\
	{ "completions", "completions", RT_AS_COUNT },		\
	{ "failed", "failed_completions", RT_AS_COUNT },	\
	{ "flushed", "flushed_completions", RT_AS_COUNT },	\
	{ "send bytes", "send_bytes", RT_AS_BYTES },		\
	{ "recv bytes", "recv_bytes", RT_AS_BYTES },		\
	{ "empty polls", "empty_polls", RT_AS_COUNT },		\
	{ "max SQ", "deepest_send_queue", RT_AS_DEPTH },	\
	{ "max RQ", "deepest_recv_queue", RT_AS_DEPTH }
#define TIME(name) { name, name "_ns", RT_AS_DURATION }

const struct rt_table rt_stats_tables[] = {
	{ "calls", "Calls",
	  COLUMNS({ "call", "name", RT_AS_TEXT }, { "count", "count", RT_AS_NUMBER },
		  { "errors", "errors", RT_AS_NUMBER }, { "nested", "nested", RT_AS_NUMBER },
		  TIME("total"), TIME("mean"), TIME("max")),
	  calls, call_row, true },
	{ "pairs", "Pairs of processes",
	  COLUMNS(PROCESS, TRAFFIC, { "QPs", "qps", RT_AS_NUMBER }),
	  pairs, pair_row, false },
	{ "qps", "Queue pairs",
	  COLUMNS(PROCESS, { "QP", "name", RT_AS_TEXT }, { "number", "qp_num", RT_AS_HEX },
		  { "type", "transport", RT_AS_TEXT }, TRAFFIC),
	  qps, qp_row, false },
	{ "cqs", "Completion queues",
	  COLUMNS(PROCESS, { "CQ", "name", RT_AS_TEXT },
		  { "completions", "completions", RT_AS_COUNT },
		  { "empty polls", "empty_polls", RT_AS_COUNT }),
	  cqs, cq_row, false },
	{ "srqs", "Shared receive queues",
	  COLUMNS(PROCESS, { "SRQ", "name", RT_AS_TEXT }, { "recvs", "recv_requests", RT_AS_COUNT },
		  { "max RQ", "deepest_recv_queue", RT_AS_DEPTH }),
	  srqs, srq_row, false },
	{ "latency", "Latency from post to completion",
	  COLUMNS({ "opcode", "opcode", RT_AS_TEXT }, { "count", "count", RT_AS_NUMBER },
		  TIME("min"), TIME("p50"), TIME("p90"), TIME("p99"),
		  { "p99.9", "p999_ns", RT_AS_DURATION }, TIME("max")),
	  latencies, latency_row, true },
	{ "rates", "Rates, from the first traffic to the last",
	  COLUMNS(PROCESS, TIME("run"), { "sends/s", "sends_per_second", RT_AS_NUMBER },
		  { "sent/s", "send_bytes_per_second", RT_AS_SIZE },
		  { "recvs/s", "receives_per_second", RT_AS_NUMBER },
		  { "received/s", "recv_bytes_per_second", RT_AS_SIZE },
		  { "waiting %", "waiting_percent", RT_AS_NUMBER }),
	  rt_rates, rt_rate_row, false },
	{ "samples", "Sampled queue pairs, and their latency from post to completion",
	  COLUMNS(PROCESS, { "QP", "name", RT_AS_TEXT }, { "sent/s", "send_bytes_per_second", RT_AS_SIZE },
		  TIME("waited"), { "depth", "mean_depth", RT_AS_NUMBER },
		  { "samples", "count", RT_AS_NUMBER }, TIME("min"), TIME("mean"), TIME("max")),
	  rt_sampled_qps, rt_sampled_row, false },
	{ "counters", "Port counters that rose, for all users of the port",
	  COLUMNS({ "host", "host", RT_AS_TEXT }, { "device", "device", RT_AS_TEXT },
		  { "port", "port", RT_AS_NUMBER }, { "counter", "name", RT_AS_TEXT },
		  { "kind", "kind", RT_AS_TEXT }, { "rise", "rise", RT_AS_NUMBER }),
	  rt_risen_counters, rt_counter_row, false },
	{ "pinned", "Pinned memory",
	  COLUMNS(PROCESS, { "peak", "peak_bytes", RT_AS_SIZE },
		  { "regions", "peak_regions", RT_AS_NUMBER }, { "at", "peak_time", RT_AS_SECONDS },
		  { "at the end", "end_bytes", RT_AS_SIZE }),
	  pinned, pinned_row, false },
	{ "setup", "Connection set-up",
	  COLUMNS({ "phase", "meaning", RT_AS_TEXT }, { "count", "count", RT_AS_NUMBER },
		  TIME("min"), TIME("p50"), TIME("p99"), TIME("max")),
	  phases, phase_row, true },
	{ "leaks", "Never destroyed",
	  COLUMNS({ "kind", "kind", RT_AS_TEXT }, { "count", "count", RT_AS_NUMBER },
		  { "pinned", "bytes", RT_AS_SIZE }, { "made by", "call", RT_AS_TEXT },
		  { "at", "site", RT_AS_TEXT }, { "processes", "processes", RT_AS_NUMBER },
		  { "first", "first_process", RT_AS_PROCESS }, { "alive at", "alive_at", RT_AS_TEXT },
		  { "called from", "callers", RT_AS_TEXT }),
	  leaks, leak_row, false },
	{ 0 },
};
