/* What a post needs only now and then: at a first use, a sample, a refusal, or the `full` level. */
#include "preload/queues/post.h"
#include "preload/queues/snapshots.h"
#include "preload/queues/tracking.h"
#include "preload/queues/traffic.h"
#include "preload/runtime/call.h"
#include "preload/runtime/config.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/output.h"
#include "preload/runtime/record.h"
#include "preload/queues/timing.h"
#include "preload/queues/check.h"
#include "preload/runtime/stacks.h"
#include "preload/check/news.h"

#define REFUSALS_RECORDED 4 /* after these, only each power of two */
#define CHAIN_LISTED 16

/* What a thread has worked out for its post before it took the guard. */
static RT_THREAD_LOCAL struct {
	uint32_t stack;
	int injected;
} prepared;

static struct rt_tracked_srq *srq_of(const struct rt_post *post)
{
	return (void *)((char *)post->ring - offsetof(struct rt_tracked_srq, recv));
}

static enum rt_queue queue_kind(const struct rt_post *post)
{
	if (!post->qp)
		return RT_QUEUE_SRQ;
	return post->ring == &post->qp->send ? RT_QUEUE_SEND : RT_QUEUE_RECV;
}

static uint64_t queue_handle(const struct rt_post *post)
{
	return post->qp ? RT_HANDLE(post->qp->qp) : RT_HANDLE(srq_of(post)->entry.key);
}

static void snapshot(const struct rt_post *post, enum rt_snapshot_reason reason)
{
	if (post->qp)
		rt_snapshot_qp(post->qp, reason);
	else
		rt_snapshot_srq(srq_of(post), reason);
}

static void trace_accepted(const struct rt_post *post)
{
	if (rt_config.level == RT_LEVEL_FULL)
		rt_trace_requests(post->ring, post->first, queue_handle(post),
				  post->qp ? post->qp->entry.number : 0);
}

static RT_COLD void record_first_uses(const struct rt_post *post, uint64_t end, uint32_t opcodes)
{
	enum rt_snapshot_reason reason = opcodes ? RT_SNAPSHOT_FIRST_POST : RT_SNAPSHOT_RESUMED;
	struct rt_posted posted;

	if (!rt_lock())
		return;
	if (queue_kind(post) == RT_QUEUE_SEND && post->qp->direct)
		rt_leave_direct_path(post->qp);
	for (uint64_t i = post->first; queue_kind(post) == RT_QUEUE_SEND && opcodes && i < end;
	     i++) {
		if (!rt_read_request(&post->ring->source, i, &posted) ||
		    !(opcodes & rt_opcode_bit(posted.request.opcode)))
			continue;
		opcodes &= ~rt_opcode_bit(posted.request.opcode);
		rt_list_request(queue_handle(post), RT_QUEUE_SEND, &posted, post->began);
	}
	snapshot(post, reason);
	rt_unlock();
}

/* The guard has been left, so the requests are read as any other thread would read them. */
static RT_COLD void note_first_post(const struct rt_post *post, uint64_t end,
				    struct rt_caller caller)
{
	uint32_t stack = rt_take_stack(caller, false);
	struct rt_posted posted;

	if (!stack || !rt_lock())
		return;
	for (uint64_t i = post->first; i < end; i++)
		if (rt_read_request(&post->ring->source, i, &posted))
			rt_note_first_post(&posted.site, posted.request.opcode, stack);
	rt_unlock();
}

void rt_prepare_outside_guard(enum rt_event_type call, struct rt_caller caller)
{
	rt_prepare_to_record_in_guard();
	if (rt_config.check)
		prepared.stack = rt_take_stack(caller, false);
	if (rt_config.faults.count)
		prepared.injected = rt_inject(call);
}

int rt_prepare_notable_post(struct rt_post *post)
{
	struct rt_ring *ring = post->ring;
	bool timed = RT_READ(ring->wants_timing) && !RT_ACQUIRE(ring->timed);

	if (timed || post->opcodes & ~ring->opcodes)
		post->began = rt_now();
	if (timed)
		rt_begin_timing(post);
	if (RT_UNLIKELY(prepared.injected))
		return errno = prepared.injected;
	if (RT_UNLIKELY(ring->checked))
		rt_check_post(ring, post->first, prepared.stack);
	return 0;
}

int rt_finish_notable_post(const struct rt_post *post, struct rt_caller caller)
{
	struct rt_ring *ring = post->ring;
	uint32_t first_uses = post->opcodes & ~ring->opcodes;
	bool resumed = ring->wants_snapshot;
	uint64_t end = ring->posted;

	trace_accepted(post);
	RT_WRITE(ring->opcodes, ring->opcodes | post->opcodes);
	RT_WRITE(ring->quiet_opcodes,
		 rt_sees_every_request() || (RT_READ(ring->wants_timing) && !RT_READ(ring->timed))
			 ? 0
			 : ring->opcodes);
	ring->wants_snapshot = false;
	if (RT_UNLIKELY(ring->checked))
		rt_check_accepted(ring);
	rt_guard_leave(&ring->guard);
	if (rt_add_signature(rt_signature(&post->origin, post->opcodes)))
		note_first_post(post, end, caller);
	if (first_uses || resumed)
		record_first_uses(post, end, first_uses);
	else if ((rt_has_queued_output() || rt_has_news()) && rt_lock())
		rt_unlock();
	return 0;
}

static struct rt_ev_post describe(const struct rt_post *post)
{
	struct rt_queue_counts counts = rt_counts_of(&post->ring->source);
	struct rt_ev_post facts = { .qp = queue_handle(post), .accepted = counts.progress.posted };

	if (queue_kind(post) == RT_QUEUE_SEND) {
		facts.outstanding = facts.accepted - counts.retired;
		facts.unsignaled = counts.unsignaled;
	} else if (post->qp) {
		facts.outstanding = facts.accepted - counts.progress.completed -
				    RT_READ(post->qp->connection.recv_failed);
	}
	return facts;
}

/* Without a refused request it was the doorbell that failed, and any of the chain can be why. */
static void record_refusal(const struct rt_post *post, struct rt_event *event,
			   struct rt_posted *request, bool refused)
{
	if (!rt_lock())
		return;
	snapshot(post, RT_SNAPSHOT_ERROR);
	if (refused)
		rt_list_request(queue_handle(post), queue_kind(post), request, 0);
	for (uint64_t i = post->first;
	     !refused && i < post->first + CHAIN_LISTED && i < event->post.accepted; i++)
		if (rt_read_request(&post->ring->source, i, request))
			rt_list_request(queue_handle(post), queue_kind(post), request, 0);
	event->begin_seq = rt_last_seq();
	rt_record(event);
	rt_unlock();

	/* The next success is worth a snapshot: it shows that this did no harm. */
	rt_guard_enter(&post->ring->guard);
	post->ring->wants_snapshot = true;
	RT_WRITE(post->ring->quiet_opcodes, 0);
	rt_guard_leave(&post->ring->guard);
}

int rt_finish_refused_post(const struct rt_post *post, int result, uint64_t accepted,
			   struct rt_caller caller)
{
	struct rt_ring *ring = post->ring;
	int error = rt_status(result).error;
	uint64_t refusals = ring->refused + 1;
	struct rt_posted request;
	bool refused = rt_read_request(&ring->source, post->first + accepted, &request);
	struct rt_event event;

	RT_WRITE(ring->refused, refusals);
	RT_WRITE(ring->timed, 0);
	rt_ring_take_back(ring, post->first + accepted);
	if (ring->checked)
		rt_check_accepted(ring);
	if (accepted) {
		rt_ring_measure_depth(ring, post->first);
		trace_accepted(post);
	}
	/* Spinning on a full queue is normal flow control. */
	if (error == ENOMEM && refusals > REFUSALS_RECORDED && refusals & (refusals - 1)) {
		rt_guard_leave(&ring->guard);
		return result;
	}
	event = (struct rt_event){
		.type = post->call, .ret = result, .error = error, .post = describe(post)
	};
	rt_guard_leave(&ring->guard);
	event.site = rt_site_with_stack(caller);
	request.site.stack = event.site.stack;
	record_refusal(post, &event, &request, refused);
	return result;
}
