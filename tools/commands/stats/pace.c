/* The tables of rates, sampled latencies and counters, which come from the model alone. */
#include "tools/commands/stats/stats.h"

#define ITEM(pointer) (*(void *const *)(pointer))

struct counted {
	const struct rt_traced_process *process;
	const struct rt_ev_counter *counter;
};

static json_object *identified(const struct rt_traced_process *process)
{
	json_object *row = json_object_new_object();

	rt_json_identify(row, process->model);
	return row;
}

static json_object *per_second(uint64_t count, uint64_t ms)
{
	return ms ? json_object_new_uint64((uint64_t)((double)count * 1000 / (double)ms)) : NULL;
}

static unsigned int waiting_share(const struct rt_traced_process *process)
{
	return rt_share_of_run(&process->model->pace, process->model->pace.totals.waited_ms);
}

/* A straggler comes first. */
static int by_waiting(const void *first, const void *second)
{
	return RT_COMPARE(waiting_share(ITEM(first)), waiting_share(ITEM(second)));
}

GPtrArray *rt_rates(struct rt_stats *stats)
{
	GPtrArray *items = g_ptr_array_new();

	RT_EACH_ITEM(process, stats->reader.processes)
		if (process->selected && process->model->pace.totals.span_ms)
			g_ptr_array_add(items, process);
	g_ptr_array_sort(items, by_waiting);
	return items;
}

json_object *rt_rate_row(G_GNUC_UNUSED const struct rt_stats *stats, const void *item)
{
	const struct rt_traced_process *process = item;
	const struct rt_ev_throughput *totals = &process->model->pace.totals;
	json_object *row = identified(process);

	RT_SET_NUMBER(row, "run_ns", totals->span_ms * RT_NS_PER_MS);
	RT_SET(row, "sends_per_second", per_second(totals->send_requests, totals->span_ms));
	RT_SET(row, "send_bytes_per_second", per_second(totals->send_bytes, totals->span_ms));
	RT_SET(row, "receives_per_second", per_second(totals->recv_requests, totals->span_ms));
	RT_SET(row, "recv_bytes_per_second", per_second(totals->recv_bytes, totals->span_ms));
	RT_SET(row, "waiting_percent",
	       process->model->activity.polls_unseen
		       ? NULL
		       : json_object_new_uint64(waiting_share(process)));
	return row;
}

static const struct rt_ev_qp_snapshot *samples_of(const struct rt_queue_figures *qp)
{
	return &qp->modelled->snapshot;
}

static int by_busy_time(const void *first, const void *second)
{
	return RT_COMPARE(samples_of(ITEM(second))->busy_ms, samples_of(ITEM(first))->busy_ms);
}

GPtrArray *rt_sampled_qps(struct rt_stats *stats)
{
	GPtrArray *items = g_ptr_array_new();

	for (guint i = 0; i < stats->qps->len; i++) {
		struct rt_queue_figures *qp = stats->qps->pdata[i];

		if (qp->modelled && (samples_of(qp)->latency_count || samples_of(qp)->busy_ms))
			g_ptr_array_add(items, qp);
	}
	g_ptr_array_sort(items, by_busy_time);
	return items;
}

json_object *rt_sampled_row(G_GNUC_UNUSED const struct rt_stats *stats, const void *item)
{
	const struct rt_queue_figures *qp = item;
	const struct rt_ev_qp_snapshot *samples = samples_of(qp);
	json_object *row = identified(qp->process);

	RT_SET_TEXT(row, "name", rt_format("%s#%u", qp->kind, qp->number).text);
	RT_SET(row, "send_bytes_per_second",
	       per_second(samples->send_bytes, qp->process->model->pace.totals.span_ms));
	RT_SET_NUMBER(row, "waited_ns", samples->busy_ms * RT_NS_PER_MS);
	RT_SET(row, "mean_depth",
	       samples->busy_ms ? json_object_new_uint64(samples->depth_ms / samples->busy_ms)
				: NULL);
	RT_SET_NUMBER(row, "count", samples->latency_count);
	if (samples->latency_count) {
		RT_SET_NUMBER(row, "min_ns", samples->latency_min);
		RT_SET_NUMBER(row, "mean_ns", samples->latency_sum / samples->latency_count);
		RT_SET_NUMBER(row, "max_ns", samples->latency_max);
	}
	return row;
}

/* Trouble comes before traffic. */
static int by_kind_and_size(const void *first, const void *second)
{
	const struct rt_ev_counter *a = ((const struct counted *)ITEM(first))->counter;
	const struct rt_ev_counter *b = ((const struct counted *)ITEM(second))->counter;

	return RT_COMPARE(a->kind == RT_COUNTER_TRAFFIC, b->kind == RT_COUNTER_TRAFFIC)
		       ?: RT_COMPARE(b->total, a->total);
}

/* The processes on one port read the same counters, so the largest rise stands for them all. */
GPtrArray *rt_risen_counters(struct rt_stats *stats)
{
	g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GPtrArray *items = g_ptr_array_new_with_free_func(g_free);

	RT_EACH_ITEM(process, stats->reader.processes) {
		for (size_t i = 0; process->selected && i < process->model->pace.counters.count;
		     i++) {
			const struct rt_ev_counter *counter =
				&process->model->pace.counters.item[i];
			g_autofree char *key = g_strdup_printf(
				"%s %s %u %s", process->model->start.boot_id.text,
				counter->device.text, counter->port_num, counter->name.text);
			struct counted *item = g_hash_table_lookup(known, key);

			if (!item) {
				g_ptr_array_add(items, item = g_new0(struct counted, 1));
				g_hash_table_insert(known, g_steal_pointer(&key), item);
			}
			if (!item->counter || counter->total > item->counter->total)
				*item = (struct counted){ process, counter };
		}
	}
	g_ptr_array_sort(items, by_kind_and_size);
	return items;
}

json_object *rt_counter_row(G_GNUC_UNUSED const struct rt_stats *stats, const void *item)
{
	const struct counted *counted = item;
	json_object *row = json_object_new_object();

	RT_SET_TEXT(row, "host", counted->process->model->start.host.text);
	RT_SET_TEXT(row, "device", counted->counter->device.text);
	RT_SET_NUMBER(row, "port", counted->counter->port_num);
	RT_SET_TEXT(row, "name", counted->counter->name.text);
	RT_SET_TEXT(row, "kind", RT_NAME_OF(counter_kind, counted->counter->kind));
	RT_SET_NUMBER(row, "rise", counted->counter->total);
	return row;
}
