/* Closing down, in the wrong order or with requests still posted. */
#include "alone.h"

SCENARIO(still_in_use, BOTH, ALONE)
{
	create_qp(end);
	expect("value", "user=%p", (void *)end->qp);
	expect("value", "user_made_by=ibv_create_qp");
	if (end->fixed) {
		MUST(!ibv_destroy_qp(end->qp));
		end->qp = NULL;
	}
	MUST(HERE(ibv_destroy_cq(end->cq)) == (end->fixed ? 0 : EBUSY));
	expect_cause("warning confirmed", "destroy.still-in-use");
}

SCENARIO(flushes_after_disconnect, BOTH)
{
	connect_cm(end);
	for (int i = 0; i < (end->fixed ? 1 : 8); i++)
		post_receive(end, 64);
	meet(end);
	if (end->client) {
		MUST(!rdma_disconnect(end->id));
		expect("finding", "none");
		expect("routine", "flush.teardown");
	}
	take_event(end, RDMA_CM_EVENT_DISCONNECTED);
	rdma_disconnect(end->id);
	MUST(await(end) == IBV_WC_WR_FLUSH_ERR);
}

SCENARIO(post_after_disconnect, SIW)
{
	connect_cm(end);
	struct remote target = share(end, end->mr);

	if (!end->client)
		return;
	MUST(end->fixed || !HERE(rdma_disconnect(end->id)));
	MUST(!ibv_post_send(end->qp, request(end, IBV_WR_RDMA_READ, 8, target), &bad_request) ==
	     end->fixed);
	EXPECT_ERROR("post.wrong-state");
	expect("value", "closed_by=rdma_disconnect");
	give_up_unless_fixed(end);
	MUST(await(end) == IBV_WC_SUCCESS);
}
