/* A hang in a thread that would leave no CPU to any thread that it starts. */
#include <sched.h>
#include <signal.h>

#include "alone.h"

SCENARIO(hang_in_real_time_thread, RXE, ALONE, EXCLUSIVE)
{
	struct ibv_wc wc;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(0, &one);
	MUST(!sched_setaffinity(0, sizeof(one), &one));
	MUST(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 10 }));
	connect_verbs(end);
	if (end->fixed)
		post_receive(end, 64);
	MUST(!ibv_post_send(end->qp, request(end, IBV_WR_SEND, 64, own_buffer(end)), &bad_request));
	expect("finding", "error confirmed hang.rnr-forever");
	expect("live", "[hang.no-progress]");
	for (unsigned int polls = 1; !ibv_poll_cq(end->cq, 1, &wc); polls++)
		if (polls % 500000 == 0 && live_log_has("has not completed"))
			raise(SIGKILL);
}
