/* Questions that several of the job's rules ask, and the words for their answers. */
#include "diagnosis/job/facts.h"

#define TIMEOUT_MASK 31
#define REACTION_NS (500 * RT_NS_PER_MS)

struct rt_peer rt_own_end(const struct rt_failure *failure)
{
	return (struct rt_peer){ failure->engine, &failure->engine->process, rt_failed_qp(failure),
				 .one_clock = true };
}

struct rt_peer rt_peer_of(const struct rt_job *job, const struct rt_failure *failure)
{
	if (rt_failed_destination(failure) && rt_failed_qp(failure))
		return rt_addressed_peer(job, failure);
	return rt_find_peer(job, failure->engine, rt_failed_qp(failure), rt_failed_id(failure));
}

void rt_name_peer(struct rt_failure *failure, const struct rt_peer *peer)
{
	struct rt_finding_peer *named = &failure->finding.peer;

	if (!peer->engine || named->pid)
		return;
	named->host = peer->process->start.host;
	named->pid = peer->process->pid;
	named->rank = peer->process->start.rank;
	named->qp = peer->qp ? peer->qp->made.qp_num : named->qp;
	if (peer->ambiguous)
		rt_number_value(&failure->finding, "peer_ambiguous", 1);
}

struct rt_failure *rt_unseen_failure(struct rt_engine *engine, const struct rt_qp *qp)
{
	struct rt_event event = { .type = RT_EV_qp_snapshot,
				  .qp_snapshot = qp->snapshot,
				  .site = qp->object.created.site,
				  .time = rt_happened(&qp->broken) ? qp->broken.time
								   : engine->process.last_time };
	struct rt_failure *failure = rt_checked(rt_failure_new(engine, &event, qp));

	failure->requests.count = 0;
	return failure;
}

void rt_add_if(bool explained, struct rt_failure *failure)
{
	if (explained)
		rt_failure_add(failure);
	else
		rt_failure_free(failure);
}

bool rt_is_hang(const struct rt_failure *failure)
{
	return failure->excuse == RT_EXCUSE_PROGRESS;
}

bool rt_is_flush(const struct rt_failure *failure)
{
	return !rt_is_hang(failure) && !rt_timed_out(failure);
}

bool rt_is_silence(const struct rt_failure *failure)
{
	enum rt_cause id = failure->finding.id;

	return (id == RT_CAUSE_PEER_NO_RESPONSE || id == RT_CAUSE_HANG_NO_PROGRESS ||
		id == RT_CAUSE_FLUSH_UNEXPECTED || id == RT_CAUSE_LINK_LOST) &&
	       rt_failed_qp(failure) && failure->finding.severity == RT_ERROR;
}

bool rt_follows_an_end(const struct rt_failure *failure)
{
	return rt_is_silence(failure) || failure->secondary ||
	       failure->finding.id == RT_CAUSE_PEER_QP_DESTROYED ||
	       failure->finding.id == RT_CAUSE_PEER_QP_FAILED;
}

bool rt_sends_only_messages(const struct rt_qp *qp)
{
	return qp->snapshot.opcodes && !(qp->snapshot.opcodes & ~RT_MESSAGE_OPCODES);
}

bool rt_is_network_fault(const struct rt_failure *failure)
{
	return failure->finding.id == RT_CAUSE_NETWORK_UNREACHABLE ||
	       failure->finding.id == RT_CAUSE_NETWORK_MTU ||
	       failure->finding.id == RT_CAUSE_WRONG_INTERFACE ||
	       failure->finding.id == RT_CAUSE_LINK_LOST;
}

int64_t rt_retry_interval(const struct rt_qp *qp)
{
	return (int64_t)RT_TIMEOUT_UNIT_NS << (qp->attr.timeout & TIMEOUT_MASK);
}

/* The time that is so long before the failure, or else when its QP became able to send. */
static int64_t back_from(const struct rt_failure *failure, int64_t span)
{
	int64_t time = failure->event.time - span;
	int64_t ready = rt_failed_qp(failure)->ready_to_send.time;

	return time > ready ? time : ready;
}

int64_t rt_latest_onset(const struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (rt_is_hang(failure))
		return failure->event.time - (int64_t)failure->waited_ms * RT_NS_PER_MS;
	if (!qp || !rt_timed_out(failure))
		return failure->event.time;
	return back_from(failure,
			 rt_retry_interval(qp) * (qp->attr.retry_cnt & RT_ENDLESS_RETRIES));
}

/* The longest that an adapter retries where it does not keep to the QP's timeout, or else 0. */
static int64_t longest_retries(const struct rt_failure *failure)
{
	const struct rt_adapter *adapter = rt_failed_adapter(failure);
	const struct rt_qp *qp = rt_failed_qp(failure);
	int64_t each = adapter->longest_floor_ms * RT_NS_PER_MS;

	if (!qp || !rt_timed_out(failure))
		return 0;
	if (adapter->has_own_retry_timer)
		return failure->event.time - qp->object.created.time;
	return each > rt_retry_interval(qp) ? each * ((qp->attr.retry_cnt & RT_ENDLESS_RETRIES) + 1)
					    : 0;
}

/* How long the program waited shows how long such an adapter really retried. */
int64_t rt_onset(const struct rt_failure *failure)
{
	int64_t awaited = (int64_t)failure->awaited_ms * RT_NS_PER_MS;
	int64_t latest = rt_latest_onset(failure);

	if (awaited > longest_retries(failure) || failure->event.time - awaited >= latest)
		return latest;
	return back_from(failure, awaited);
}

/* A request can be on its way for a moment, so what the peer did just after the onset counts. */
static int64_t just_after(const struct rt_failure *failure, int64_t onset)
{
	int64_t half = (failure->event.time - onset) / 2;

	return onset + (half < REACTION_NS ? half : REACTION_NS);
}

int64_t rt_too_late(const struct rt_failure *failure)
{
	return just_after(failure, rt_onset(failure));
}

int64_t rt_early_enough(const struct rt_failure *failure)
{
	int64_t earliest;

	if (!longest_retries(failure) || rt_onset(failure) < rt_latest_onset(failure))
		return rt_too_late(failure);
	earliest = back_from(failure, longest_retries(failure));
	if (failure->requests.count && failure->requests.item->not_before > earliest)
		earliest = failure->requests.item->not_before;
	return just_after(failure, earliest < rt_onset(failure) ? earliest : rt_onset(failure));
}

static bool has_heard(const struct rt_process *process, const struct rt_qp *qp)
{
	return qp->received_by ||
	       (qp->answered_by && !rt_adapter_for(process, &qp->object)->completes_before_ack);
}

bool rt_carried_traffic(const struct rt_process *process, const struct rt_qp *qp,
			const struct rt_peer *peer)
{
	return has_heard(process, qp) || (peer->qp && has_heard(peer->process, peer->qp));
}

int64_t rt_wall_time(const struct rt_failure *failure)
{
	return rt_onset(failure) + failure->engine->process.wall_offset;
}

void rt_peer_call_values(struct rt_finding *finding, const struct rt_peer *peer,
			 const struct rt_stamp *stamp)
{
	if (finding->id != RT_CAUSE_REMOTE_DEREGISTERED)
		rt_cite(finding, "the peer's call", peer->engine, &stamp->site);
	rt_values(finding, RT_TEXT("peer_call", rt_call_name(stamp->call).text),
		  RT_TEXT("peer_site", rt_site_text(peer->engine, &stamp->site).text));
}

struct rt_text rt_qp_text(const struct rt_engine *engine, const struct rt_qp *qp)
{
	return rt_format("QP 0x%x of %s", qp->made.qp_num, rt_who(&engine->process).text);
}

struct rt_text rt_stamp_text(const struct rt_engine *engine, const struct rt_stamp *stamp)
{
	return rt_format("%s at %s", rt_call_name(stamp->call).text,
			 rt_site_text(engine, &stamp->site).text);
}

struct rt_text rt_when_text(const struct rt_peer *peer, int64_t peer_time, int64_t our_time)
{
	return rt_format("%s%s %s", peer->one_clock ? "" : "about ",
			 rt_seconds(llabs(peer_time + peer->shift - our_time)).text,
			 rt_peer_probably_before(peer, peer_time, our_time) ? "before" : "after");
}

void rt_settle(struct rt_failure *failure, const struct rt_peer *peer)
{
	failure->secondary = false;
	if (failure->finding.confidence == RT_CONFIRMED &&
	    (peer->ambiguous || !rt_sequence_unbroken(peer->process) ||
	     rt_fell_silent(peer->process)))
		failure->finding.confidence = RT_LIKELY;
}

void rt_refer_to_peer(struct rt_finding *finding)
{
	rt_fix(finding, "check the candidates against the peer's calls, which `rdmatrace show` "
			"prints from the trace.");
}
