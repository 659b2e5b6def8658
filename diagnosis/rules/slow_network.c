/*
 * Time that the adapter spends on retries and pauses. The counters say which it is, but other jobs
 * move them too. So each rule also needs this process's own requests to have been held up.
 */
#include <sys/param.h>

#include "diagnosis/rules/slow.h"

#define FEWEST_EVENTS 3
#define LOSSY_ONE_IN 500 /* packets */
#define SLOWED_ONE_IN 100
#define LARGE_REQUEST 4096 /* smaller ones do not fill a link anyway */

static uint64_t counted(const struct rt_port_use *use, enum rt_counter_kind kind,
			enum rt_counter_use meaning)
{
	return rt_counted_on(&use->engine->process.pace, use->device, use->port_num, kind, meaning);
}

static uint64_t packets_sent(const struct rt_port_use *use)
{
	uint64_t own = use->bytes / (rt_mtu_bytes(use->busiest->attr.path_mtu) ?: 4096);

	return MAX(counted(use, RT_COUNTER_TRAFFIC, RT_USE_PACKETS_SENT), MAX(own, use->requests));
}

/* The specification's table: 0.01 ms, then 0.02 and 0.03 doubling in turn. 0 is the longest. */
static uint64_t rnr_timer_us(uint32_t code)
{
	code = code & 31 ?: 32;
	return code == 1 ? 10 : (code % 2 ? 30ULL : 20ULL) << (code / 2 - 1);
}

/*
 * Short hold-ups can fall between the heartbeat's looks and miss every sampled request. The mean
 * latency, which Little's law gives from the depth, is then well above that of the samples. That is
 * also so for requests that are posted in bursts, so the program must have seen such a pause too.
 */
static bool was_held_up_for(const struct rt_port_use *use, uint64_t ns)
{
	const struct rt_ev_qp_snapshot *counts = &use->busiest->snapshot;
	uint64_t longest_wait = use->engine->process.pace.totals.longest_wait_ms * RT_NS_PER_MS;
	uint64_t mean = counts->depth_ms * RT_NS_PER_MS / (counts->send_posted ?: 1);

	return counts->stuck_ms > counts->waited_ms || counts->latency_max >= ns ||
	       (counts->latency_count >= FEWEST_EVENTS &&
		2 * mean * counts->latency_count > 3 * counts->latency_sum &&
		longest_wait >= ns / 2);
}

static bool can_run_dry(const struct rt_qp *sender, const struct rt_qp *receiver)
{
	return receiver->srq || receiver->snapshot.recv_dry_ms ||
	       sender->snapshot.deepest_send > receiver->snapshot.deepest_recv;
}

void rt_find_slow_receiver(const struct rt_port_use *use)
{
	const struct rt_qp *qp = use->busiest;
	const struct rt_other_end peer = rt_other_end_of(use, qp);
	uint64_t waits = counted(use, RT_COUNTER_RNR, RT_USE_RNR_WAITS);
	uint64_t timer_us = peer.qp ? rnr_timer_us(peer.qp->attr.min_rnr_timer) : 0;
	struct rt_failure *failure;

	if (waits < FEWEST_EVENTS || !(qp->snapshot.opcodes & RT_MESSAGE_OPCODES) ||
	    (peer.qp && (!can_run_dry(qp, peer.qp) || !was_held_up_for(use, timer_us * 1000))))
		return;
	/* Alone, the timer is unknown, and only the long standstills can be put down to it. */
	failure = rt_begin_slowness(
		use->engine, RT_CAUSE_SLOW_RNR, qp,
		MIN(use->busy_ms, peer.qp ? waits * timer_us / 1000
					  : qp->snapshot.stuck_ms - MIN(qp->snapshot.stuck_ms,
									qp->snapshot.waited_ms)));
	if (!failure)
		return;
	rt_conclude(
		&failure->finding, RT_CAUSE_SLOW_RNR, peer.qp ? RT_LIKELY : RT_POSSIBLE,
		"the peer kept running out of receives, and each time this side had to wait for "
		"as long as the peer's min_rnr_timer says.");
	rt_number_value(&failure->finding, "rnr_waits", waits);
	if (peer.qp) {
		rt_evidence(&failure->finding,
			    "min_rnr_timer of %s is %u, which is %" PRIu64
			    ".%02u ms%s. It had at most "
			    "%u receives posted, and this side %u requests.",
			    rt_who(peer.process).text, peer.qp->attr.min_rnr_timer, timer_us / 1000,
			    (unsigned int)(timer_us % 1000 / 10),
			    peer.qp->attr.min_rnr_timer ? "" : ", the longest",
			    peer.qp->snapshot.deepest_recv, qp->snapshot.deepest_send);
		rt_values(&failure->finding,
			  RT_NUMBER("peer_min_rnr_timer", peer.qp->attr.min_rnr_timer),
			  RT_NUMBER("rnr_timer_us", timer_us));
	}
	rt_state_pace(failure, use, qp, RT_COUNTER_RNR);
	rt_fix(&failure->finding, "%s",
	       rt_advice_for(
		       &use->engine->process,
		       (struct rt_advice){
			       .verbs = "keep more receives posted than the peer can send, and set "
					"the receiver's min_rnr_timer to about 12 (0.64 ms). "
					"rdma_cm leaves it at 0.",
			       .ucx = "raise UCX_RC_RX_QUEUE_LEN, or lower UCX_RC_RNR_TIMEOUT.",
			       .libfabric = "raise FI_VERBS_RX_SIZE or FI_OFI_RXM_MSG_RX_SIZE, or "
					    "lower FI_VERBS_MIN_RNR_TIMER." }));
	rt_end_slowness(failure);
}

/* What the requests took beyond the quickest of them. */
static uint64_t excess_ms(const struct rt_port_use *use)
{
	const struct rt_ev_qp_snapshot *counts = &use->busiest->snapshot;
	double quickest = (double)counts->latency_min * counts->latency_count;

	return counts->latency_count < FEWEST_EVENTS || !counts->latency_sum
		       ? 0
		       : (uint64_t)((double)use->busy_ms *
				    MAX(0, 1 - quickest / (double)counts->latency_sum));
}

void rt_find_packet_loss(const struct rt_port_use *use)
{
	const struct rt_qp *qp = use->busiest;
	uint64_t gaps = counted(use, RT_COUNTER_LOSS, RT_USE_GAPS), packets = packets_sent(use);
	uint64_t retries = counted(use, RT_COUNTER_LOSS, RT_USE_RETRIES);
	uint64_t told = gaps + counted(use, RT_COUNTER_RNR, RT_USE_RNR_WAITS);
	uint64_t timeouts =
		counted(use, RT_COUNTER_LOSS, RT_USE_TIMEOUTS) + retries - MIN(retries, told);
	uint64_t timeout_ns = qp->attr.timeout ? 4096ULL << (qp->attr.timeout & 31) : 0;
	uint64_t cost =
		was_held_up_for(use, timeout_ns) ? timeouts * (timeout_ns / 1000) / 1000 : 0;
	struct rt_failure *failure;

	if (gaps >= FEWEST_EVENTS && gaps * LOSSY_ONE_IN >= packets)
		cost = MAX(cost, excess_ms(use));
	if (gaps + timeouts < FEWEST_EVENTS || (gaps + timeouts) * LOSSY_ONE_IN * 10 < packets)
		return;
	failure = rt_begin_slowness(use->engine, RT_CAUSE_SLOW_LOSS, qp, MIN(cost, use->busy_ms));
	if (!failure)
		return;
	rt_conclude(&failure->finding, RT_CAUSE_SLOW_LOSS, RT_LIKELY,
		    "packets were lost on the way, or their acknowledgements were, and had to be "
		    "sent again.");
	rt_evidence(&failure->finding,
		    "in about %" PRIu64 " packets there were %s, and %s of %s each.", packets,
		    rt_counted(gaps, "gap").text, rt_counted(timeouts, "time-out").text,
		    rt_seconds((int64_t)timeout_ns).text);
	rt_values(&failure->finding, RT_NUMBER("packets", packets), RT_NUMBER("gaps", gaps),
		  RT_NUMBER("timeouts", timeouts),
		  RT_NUMBER("timeout_ms", timeout_ns / RT_NS_PER_MS));
	rt_state_pace(failure, use, qp, RT_COUNTER_LOSS);
	rt_fix(&failure->finding,
	       "find the link that drops, by the discard and error counters of both hosts and the "
	       "switches. On RoCE, %s so that the traffic is in the lossless class.",
	       rt_advice_for(&use->engine->process,
			     (struct rt_advice){ "set the traffic class or service level",
						 "set NCCL_IB_TC or NCCL_IB_SL",
						 "set UCX_IB_TRAFFIC_CLASS or UCX_IB_SL",
						 "set FI_VERBS_TOS" }));
	rt_end_slowness(failure);
}

static uint64_t congested_ms(const struct rt_port_use *use)
{
	const struct rt_ev_link *link =
		rt_link(&use->engine->process.host, use->device, use->port_num);
	double ticks = (double)counted(use, RT_COUNTER_CONGESTION, RT_USE_CREDIT_TICKS);
	double words =
		(double)MAX(counted(use, RT_COUNTER_TRAFFIC, RT_USE_WORDS_SENT), use->bytes / 4);
	uint64_t ms = MAX(counted(use, RT_COUNTER_CONGESTION, RT_USE_PAUSED_US) / 1000,
			  (uint64_t)((double)use->busy_ms * ticks / (ticks + words)));

	/* A notification has no length, so its cost is all that the port fell short by. */
	if (link && link->rate_mbps &&
	    counted(use, RT_COUNTER_CONGESTION, RT_USE_SLOWDOWNS) * SLOWED_ONE_IN >=
		    packets_sent(use))
		ms = MAX(ms, use->busy_ms - MIN(use->busy_ms, use->bytes / 125 / link->rate_mbps));
	return MIN(ms, use->busy_ms);
}

void rt_find_congestion(const struct rt_port_use *use)
{
	struct rt_failure *failure;

	if (use->bytes < use->requests * LARGE_REQUEST || !rt_is_far_below_line_rate(use))
		return;
	failure = rt_begin_slowness(use->engine, RT_CAUSE_SLOW_CONGESTION, use->busiest,
				    congested_ms(use));
	if (!failure)
		return;
	rt_conclude(&failure->finding, RT_CAUSE_SLOW_CONGESTION, RT_LIKELY,
		    "the network paused or slowed %s port %u while this process had data to send.",
		    use->device, use->port_num);
	rt_state_pace(failure, use, use->busiest, RT_COUNTER_CONGESTION);
	rt_fix(&failure->finding,
	       "look for many senders to one receiver, a slow receiver, or other jobs on the same "
	       "switches. To spread the traffic, %s.",
	       rt_advice_for(
		       &use->engine->process,
		       (struct rt_advice){
			       .verbs = "use several QPs, or adaptive routing",
			       .nccl = "raise NCCL_IB_QPS_PER_CONNECTION, or set "
				       "NCCL_IB_ADAPTIVE_ROUTING=1",
			       .ucx = "raise UCX_IB_NUM_PATHS, or set UCX_IB_AR_ENABLE=yes" }));
	rt_end_slowness(failure);
}
