/* Traffic per queue. The snapshots have exact counts; the `full` level adds depth and latency. */
#include "tools/commands/stats/stats.h"

void rt_free_queue_figures(void *queue)
{
	struct rt_queue_figures *figures = queue;

	rt_send_queue_clear(&figures->send_queue);
	rt_histogram_release(&figures->latency);
	g_free(figures);
}

static struct rt_queue_figures *
queue_of(struct rt_stats *stats, const struct rt_traced_process *process, struct rt_label *label)
{
	struct rt_object_figures *figures = label ? rt_figures_of(label) : NULL;
	GPtrArray *list;

	if (!figures || figures->queue)
		return figures ? figures->queue : NULL;
	list = g_str_equal(label->kind, "qp")	 ? stats->qps
	       : g_str_equal(label->kind, "cq")	 ? stats->cqs
	       : g_str_equal(label->kind, "srq") ? stats->srqs
						 : NULL;
	if (!list)
		return NULL;
	figures->queue = g_new(struct rt_queue_figures, 1);
	*figures->queue = (struct rt_queue_figures){ .process = process,
						     .kind = label->kind,
						     .number = label->number,
						     .modelled = label->qp };
	g_ptr_array_add(list, figures->queue);
	return figures->queue;
}

static struct rt_queue_figures *queue_at(struct rt_stats *stats,
					 const struct rt_traced_process *process, uint64_t handle)
{
	return queue_of(stats, process, rt_label_at(&process->labels, handle));
}

static struct rt_queue_figures *
start_connection(struct rt_stats *stats, const struct rt_traced_process *process, uint64_t handle)
{
	const struct rt_qp *now = rt_find(process->labels.now, RT_KIND_QP, handle);
	struct rt_queue_figures *qp = queue_at(stats, process, handle);

	if (!qp || !now)
		return qp;
	qp->qp_num = now->made.qp_num;
	qp->qp_type = now->made.qp_type;
	qp->send_queue.capacity = now->made.max_send_wr;
	qp->cqs[0] = queue_at(stats, process, now->made.send_cq);
	if (now->made.recv_cq != now->made.send_cq)
		qp->cqs[1] = queue_at(stats, process, now->made.recv_cq);
	qp->srq = queue_at(stats, process, now->made.srq);
	return qp;
}

/* After a move to RESET, the counts start from 0 and the peer can be another. */
static void modify_qp(struct rt_stats *stats, const struct rt_traced_process *process,
		      const struct rt_ev_modify_qp *call)
{
	struct rt_label *label = rt_label_at(&process->labels, call->qp);
	struct rt_queue_figures *before = queue_of(stats, process, label), *qp;

	if (!before)
		return;
	before->qp_num = call->qp_num;
	before->modelled = before->modelled ?: label->qp;
	if (!(call->attr_mask & IBV_QP_STATE) || call->qp_state != IBV_QPS_RESET)
		return;
	rt_send_queue_clear(&before->send_queue);
	rt_figures_of(label)->queue = NULL;
	qp = start_connection(stats, process, call->qp);
	qp->qp_num = call->qp_num;
	qp->direct = before->direct;
	qp->transport = before->transport;
	qp->after_reset = true;
}

/* While a queue is being destroyed or reset, another thread can record the same counts again. */
static void note_if_final(struct rt_queue_figures *queue, int reason,
			  const struct rt_counts *before)
{
	queue->final = reason == RT_SNAPSHOT_DESTROY || reason == RT_SNAPSHOT_EXIT ||
		       reason == RT_SNAPSHOT_RESET ||
		       (queue->final && !memcmp(before, &queue->counted, sizeof(*before)));
}

static uint64_t minus(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static void take_qp_snapshot(struct rt_queue_figures *qp, const struct rt_ev_qp_snapshot *snapshot)
{
	struct rt_counts *counts = &qp->counted;

	counts->send_requests = snapshot->send_posted;
	counts->recv_requests = snapshot->recv_posted;
	counts->send_completions = snapshot->send_completed;
	counts->recv_completions = snapshot->recv_completed;
	counts->failed_completions =
		minus(snapshot->send_failed + snapshot->recv_failed, snapshot->flushed);
	counts->flushed_completions = snapshot->flushed;
	counts->send_bytes = snapshot->send_bytes;
	counts->recv_bytes = snapshot->recv_bytes;
	qp->unattributed =
		!snapshot->exact && (snapshot->send_posted || snapshot->recv_posted || qp->srq);
	if (!snapshot->exact)
		return;
	counts->deepest_send = snapshot->deepest_send;
	counts->deepest_recv = snapshot->deepest_recv;
}

static void post_send(struct rt_queue_figures *qp, const struct rt_event *event)
{
	qp->traced.send_requests++;
	qp->traced.send_bytes += event->send_wr.length;
	rt_send_queue_post(&qp->send_queue, &event->send_wr, event->time);
	qp->traced.deepest_send =
		MAX(qp->traced.deepest_send, CLAMP(rt_send_queue_depth(&qp->send_queue), 1,
						   qp->send_queue.capacity ?: UINT32_MAX));
}

static void complete(struct rt_stats *stats, struct rt_queue_figures *qp,
		     const struct rt_event *event)
{
	const struct rt_in_flight *request = rt_send_queue_complete(&qp->send_queue, &event->wc);
	struct rt_queue_figures *receiver = qp->srq ?: qp;
	bool failed = event->wc.status != IBV_WC_SUCCESS;
	bool received = failed ? !request : event->wc.opcode & IBV_WC_RECV;

	if (received)
		receiver->waiting_receives = minus(receiver->waiting_receives, 1);
	if (event->wc.status == IBV_WC_WR_FLUSH_ERR) {
		qp->traced.flushed_completions++;
	} else if (failed) {
		qp->traced.failed_completions++;
	} else if (received) {
		qp->traced.recv_completions++;
		qp->traced.recv_bytes += event->wc.byte_len;
	} else {
		qp->traced.send_completions++;
	}
	if (request && !failed && (uint32_t)request->opcode < RT_OPCODES) {
		rt_histogram_add(&qp->latency, event->time - request->posted);
		rt_histogram_add(&stats->latencies[request->opcode], event->time - request->posted);
	}
}

static void count_on_subject(struct rt_queue_figures *queue, const struct rt_event *event)
{
	const struct rt_counts before = queue->counted;

	switch (event->type) {
	case RT_EV_qp_snapshot:
		take_qp_snapshot(queue, &event->qp_snapshot);
		note_if_final(queue, event->qp_snapshot.reason, &before);
		break;
	case RT_EV_srq_snapshot:
		queue->counted.recv_requests = event->srq_snapshot.recv_posted;
		note_if_final(queue, event->srq_snapshot.reason, &before);
		break;
	case RT_EV_cq_snapshot:
		queue->counted.completions = event->cq_snapshot.completions;
		queue->counted.empty_polls = event->cq_snapshot.empty_polls;
		note_if_final(queue, event->cq_snapshot.reason, &before);
		break;
	case RT_EV_direct_queue:
		queue->direct = true;
		break;
	case RT_EV_qp_transport:
		queue->transport = event->qp_transport.transport;
		break;
	default: /* a call to destroy it */
		queue->final &= !event->error;
		if (!event->error)
			rt_send_queue_clear(&queue->send_queue);
		break;
	}
}

void rt_count_traffic(struct rt_stats *stats, struct rt_traced_process *process,
		      const struct rt_event *event)
{
	struct rt_queue_figures *queue;

	switch (rt_verb_of(event->type)) {
	case RT_EV_send_wr:
		if ((queue = queue_at(stats, process, event->send_wr.qp)))
			post_send(queue, event);
		break;
	case RT_EV_recv_wr:
		if ((queue = queue_at(stats, process, event->recv_wr.qp))) {
			queue->traced.recv_requests++;
			queue->waiting_receives++;
			queue->traced.deepest_recv =
				MAX(queue->traced.deepest_recv, queue->waiting_receives);
		}
		break;
	case RT_EV_wc:
		if ((queue = queue_at(stats, process, event->wc.cq)))
			queue->traced.completions++;
		if ((queue = queue_of(stats, process, rt_qp_in(&process->labels, event))))
			complete(stats, queue, event);
		break;
	case RT_EV_qp_snapshot:
	case RT_EV_srq_snapshot:
	case RT_EV_cq_snapshot:
	case RT_EV_direct_queue:
	case RT_EV_qp_transport:
	case RT_EV_ibv_destroy_qp:
	case RT_EV_ibv_destroy_srq:
	case RT_EV_ibv_destroy_cq:
		queue = queue_of(
			stats, process,
			rt_label_in(&process->labels, event, rt_payload_fields(event->type)));
		if (queue)
			count_on_subject(queue, event);
		break;
	case RT_EV_ibv_modify_qp:
		if (!event->error)
			modify_qp(stats, process, &event->modify_qp);
		break;
	default:
		if (rt_event_layout(event->type) == RT_LAYOUT_create_qp && !event->error)
			start_connection(stats, process, event->create_qp.qp);
		break;
	}
}

// clang-format off
#define EACH_SUM(DO)									\
	DO(send_requests); DO(recv_requests); DO(send_completions); DO(recv_completions); \
	DO(failed_completions); DO(flushed_completions); DO(send_bytes); DO(recv_bytes);	\
	DO(completions); DO(empty_polls)
// clang-format on

struct rt_counts rt_counts_of(const struct rt_queue_figures *queue)
{
	struct rt_counts counts;

	/* A process that is killed takes no last snapshot, and LTTng can drop events. */
#define LARGER(field) counts.field = MAX(queue->counted.field, queue->traced.field)
	EACH_SUM(LARGER);
	LARGER(deepest_send);
	LARGER(deepest_recv);
#undef LARGER
	if (!rt_is_fully_traced(queue)) {
		/* With completions missing, a queue looks deeper than it was. */
		counts.deepest_send = queue->counted.deepest_send;
		counts.deepest_recv = queue->counted.deepest_recv;
	}
	for (size_t i = 0; i < RT_COUNT(queue->cqs); i++)
		counts.empty_polls += queue->cqs[i] ? queue->cqs[i]->counted.empty_polls : 0;
	return counts;
}

void rt_add_counts(struct rt_counts *sum, const struct rt_counts *counts)
{
#define ADD(field) sum->field += counts->field
	EACH_SUM(ADD);
#undef ADD
	sum->deepest_send = MAX(sum->deepest_send, counts->deepest_send);
	sum->deepest_recv = MAX(sum->deepest_recv, counts->deepest_recv);
}

bool rt_is_exact(const struct rt_queue_figures *queue)
{
	return queue->final && !queue->unattributed && !queue->direct;
}

bool rt_is_fully_traced(const struct rt_queue_figures *queue)
{
	const struct rt_counts *counted = &queue->counted, *traced = &queue->traced;

	return queue->process->model->start.level == RT_LEVEL_FULL && !queue->unattributed &&
	       !queue->direct && traced->send_requests >= counted->send_requests &&
	       traced->recv_requests >= counted->recv_requests &&
	       traced->send_completions >= counted->send_completions &&
	       traced->recv_completions >= counted->recv_completions;
}

/* Snapshots give no depth for an SRQ, and those of some traces give none for a QP. */
bool rt_knows_depth(const struct rt_queue_figures *queue)
{
	const struct rt_counts *counted = &queue->counted;

	return rt_is_fully_traced(queue) ||
	       (rt_is_exact(queue) && (counted->deepest_send || !counted->send_requests) &&
		(counted->deepest_recv || !counted->recv_requests));
}

static void find_peer(const struct rt_stats *stats, struct rt_queue_figures *qp)
{
	struct rt_end peer;

	if (!qp->modelled)
		return;
	peer = rt_other_end(stats->reader.job, rt_end_of_qp(qp->process->engine, qp->modelled));
	qp->peer = peer.engine ? rt_traced_process_of(&stats->reader, peer.engine) : NULL;
	qp->peer_qp_num = peer.qp ? peer.qp->made.qp_num : 0;
}

static guint peer_order(const struct rt_queue_figures *qp)
{
	return qp->peer ? qp->peer->index : G_MAXUINT;
}

static int by_pair(const void *first, const void *second)
{
	const struct rt_queue_figures *a = *(void *const *)first, *b = *(void *const *)second;

	return RT_COMPARE(a->process->index, b->process->index)
		       ?: RT_COMPARE(peer_order(a), peer_order(b));
}

static void add_to_pair(struct rt_pair_figures *pair, const struct rt_queue_figures *qp,
			GHashTable *cqs_counted)
{
	struct rt_counts counts = rt_counts_of(qp);

	counts.empty_polls = 0;
	for (size_t i = 0; i < RT_COUNT(qp->cqs); i++)
		if (qp->cqs[i] && g_hash_table_add(cqs_counted, qp->cqs[i]))
			counts.empty_polls += qp->cqs[i]->counted.empty_polls;
	rt_add_counts(&pair->counts, &counts);
	pair->qps++;
	pair->exact &= rt_is_exact(qp);
	pair->traced &= rt_is_fully_traced(qp);
	pair->depth_known &= rt_knows_depth(qp);
}

/* Programs reset a QP just before they destroy it, which starts no connection. */
static void drop_unused_resets(GPtrArray *qps)
{
	for (guint i = qps->len; i--;) {
		const struct rt_queue_figures *qp = qps->pdata[i];
		struct rt_counts counts = rt_counts_of(qp);

		if (qp->after_reset && !counts.send_requests && !counts.recv_requests &&
		    !counts.recv_completions && !counts.failed_completions &&
		    !(qp->modelled && rt_happened(&qp->modelled->ready_to_receive)))
			g_ptr_array_remove_index(qps, i);
	}
}

void rt_finish_traffic(struct rt_stats *stats)
{
	g_autoptr(GHashTable) cqs_counted = g_hash_table_new(NULL, NULL);
	struct rt_pair_figures *pair = NULL;

	drop_unused_resets(stats->qps);
	for (guint i = 0; i < stats->qps->len; i++) {
		struct rt_queue_figures *qp = stats->qps->pdata[i];

		find_peer(stats, qp);
		/* Such an SRQ's posts are not seen, but each receive that completed was one. */
		if (qp->srq && qp->srq->direct)
			qp->srq->traced.recv_requests += qp->counted.recv_completions;
	}
	g_ptr_array_sort(stats->qps, by_pair);
	for (guint i = 0; i < stats->qps->len; i++) {
		const struct rt_queue_figures *qp = stats->qps->pdata[i];

		if (!pair || pair->process != qp->process || pair->peer != qp->peer) {
			pair = g_new(struct rt_pair_figures, 1);
			*pair = (struct rt_pair_figures){ qp->process, qp->peer, .exact = true,
							  .traced = true, .depth_known = true };
			g_ptr_array_add(stats->pairs, pair);
			g_hash_table_remove_all(cqs_counted);
		}
		add_to_pair(pair, qp, cqs_counted);
	}
}
