/* Samples how fast the process goes: its queues at each look, and its totals and ports less often.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "adapters/counters.h"
#include "diagnosis/feed/feed.h"
#include "preload/monitor/monitor.h"
#include "preload/queues/snapshots.h"
#include "preload/queues/timing.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"

#define LOOK_MS (1000 / RT_LOOKS_PER_SECOND)
#define READS_COUNTED 128
#define JUDGED_EVERY_NS (10 * RT_NS_PER_SECOND)
/* Counters are read each second at first. Reading them then takes at most a part in 500 of the
 * time. */
#define SLOWEST_READINGS_NS (10 * RT_NS_PER_SECOND)
#define PAUSE_PER_READING 500
#define SHORTEST_SPAN_MS 500 /* a shorter run is not worth a reading at its exit */

/* A port's counters as they were last recorded. */
struct port {
	char *text;
	int64_t read_at;
};

static struct {
	struct rt_ev_throughput recorded;
	int64_t judged_at, read_after;
	uint64_t span_at_reading;
	RT_LIST(struct port) ports; /* in the order of the live model's */
} state;

void rt_forget_pace(void)
{
	state = (__typeof__(state)){ 0 };
	rt_forget_totals();
}

static void count_reads(struct rt_tracked_qp *qp, const struct rt_queue_counts *sends)
{
	const struct rt_qp *model = rt_find(&rt_live.process, RT_KIND_QP, qp->made.qp);
	struct rt_samples *samples = &qp->connection.samples;
	struct rt_posted posted;
	uint32_t reads = 0;

	for (uint64_t i = sends->retired;
	     i < sends->retired + READS_COUNTED && rt_read_request(qp->sends, i, &posted); i++)
		reads += rt_is_read(&posted.request);
	if (!model || reads < 2 * rt_read_depth(&rt_live.process, model))
		return;
	samples->reads_queued_ms += LOOK_MS;
	samples->most_reads = MAX(samples->most_reads, reads);
}

void rt_sample_qp(struct rt_tracked_qp *qp, bool has_posted, bool has_completed, int64_t now)
{
	const struct rt_tracked_cq *cq = rt_tracked_cq(qp->made.send_cq);
	struct rt_progress receives = rt_progress_of(qp->receives),
			   sends = rt_progress_of(qp->sends);
	struct rt_samples *samples = &qp->connection.samples;
	struct rt_queue_counts counts;

	rt_add_to_totals(qp);
	if (qp->direct || !rt_counts_are_exact(qp))
		return;
	if (has_posted) {
		RT_WRITE(qp->send.wants_timing, true);
		RT_WRITE(qp->send.quiet_opcodes, 0);
	}
	if (receives.posted && receives.posted == receives.completed)
		samples->recv_dry_ms += LOOK_MS;
	if (sends.completed >= sends.signaled || qp->connection.send_failed ||
	    cq->last_waited != now)
		return;
	counts = rt_counts_of(qp->sends);
	samples->busy_ms += LOOK_MS;
	samples->stuck_ms += has_completed || has_posted ? 0 : LOOK_MS;
	samples->depth_ms += (counts.progress.posted - counts.retired) * LOOK_MS;
	if (counts.opcodes & RT_READ_OPCODES)
		count_reads(qp, &counts);
}

static void record_rises(const struct rt_counters *baseline, struct port *port, char *text)
{
	const char *before = port->text ?: baseline->first, *at = text;
	int64_t now = rt_now();
	struct rt_name name;
	uint64_t value;

	while (rt_next_counter(&at, &name, &value)) {
		uint64_t last = rt_counter_in(before, name.text);
		uint64_t first = rt_counter_in(baseline->first, name.text);

		if (value > last && value > first)
			RT_RECORD(counter, baseline->device, baseline->port_num, name,
				  rt_counter_meaning(name.text)->kind, value - last, value - first,
				  (now - (port->read_at ?: baseline->first_at)) / RT_NS_PER_MS);
	}
	free(port->text);
	*port = (struct port){ text, now };
}

/* This frees the lock while it reads. */
static void read_ports(void)
{
	const struct rt_host *host = &rt_live.process.host;

	for (size_t i = 0; i < host->counters.count; i++) {
		struct rt_counters port = host->counters.item[i];
		char *text;

		rt_free_lock();
		text = rt_read_counter_text(port.device.text, port.port_num);
		rt_take_lock();
		if (text && (i < state.ports.count || RT_APPEND(state.ports, (struct port){ 0 })) &&
		    i < state.ports.count)
			record_rises(&host->counters.item[i], &state.ports.item[i], text);
		else
			free(text);
	}
}

void rt_record_pace(bool exiting)
{
	struct rt_ev_throughput totals = rt_totals();
	int64_t now = rt_now();

	if (totals.span_ms > state.span_at_reading &&
	    (exiting ? totals.span_ms >= SHORTEST_SPAN_MS : now >= state.read_after)) {
		state.span_at_reading = totals.span_ms;
		read_ports();
		state.read_after = now + MAX(MIN((int64_t)totals.span_ms * RT_NS_PER_MS / 8,
						 SLOWEST_READINGS_NS),
					     (rt_now() - now) * PAUSE_PER_READING);
	}
	if (rt_live.process.exited)
		return;
	if (totals.send_requests != state.recorded.send_requests ||
	    totals.recv_requests != state.recorded.recv_requests) {
		totals.deregistered = rt_live.process.pace.deregistered;
		totals.registration_ms = rt_live.process.pace.registration_ns / RT_NS_PER_MS;
		state.recorded = totals;
		rt_record(&(struct rt_event){ .type = RT_EV_throughput, .throughput = totals });
	} else if (!exiting) {
		return;
	}
	state.judged_at = state.judged_at ?: now;
	if (exiting || now - state.judged_at >= JUDGED_EVERY_NS) {
		rt_find_slowness(&rt_live, NULL);
		state.judged_at = now;
	}
}
