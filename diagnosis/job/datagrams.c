/* Datagrams that the receiver drops, with no error on either side. */
#include "diagnosis/job/steps.h"

#define QKEY_USE_OWN 0x80000000

struct delivery {
	const struct rt_qp *sender;
	const struct rt_datagram *datagram;
	uint32_t qkey;
	struct rt_peer peer;
	uint64_t room;
	enum rt_cause fault; /* RT_CAUSE_UNEXPLAINED if there is none */
	bool certain;
};

static bool may_have_existed(const struct delivery *delivery)
{
	const struct rt_peer *peer = &delivery->peer;
	int64_t gone = rt_gone_by(peer->process, peer->qp);

	return peer->qp->made.qp_type == IBV_QPT_UD &&
	       !rt_peer_after(peer, peer->qp->object.created.began, delivery->datagram->time) &&
	       !rt_peer_before(peer, gone, delivery->datagram->time);
}

static void inspect(struct delivery *delivery)
{
	const struct rt_process *theirs = delivery->peer.process;
	const struct rt_qp *qp = delivery->peer.qp;
	uint64_t length = delivery->datagram->sent.length;
	int64_t valid_until;

	delivery->room = rt_largest_receive(theirs, qp, &valid_until);
	delivery->certain = true;
	if (qp->attr.attr_mask & IBV_QP_QKEY && qp->attr.qkey != delivery->qkey) {
		delivery->fault = RT_CAUSE_QKEY_MISMATCH;
	} else if (delivery->room && valid_until && delivery->room < length + RT_GRH_BYTES) {
		delivery->fault =
			delivery->room < length ? RT_CAUSE_RECV_TOO_SMALL : RT_CAUSE_NO_GRH_ROOM;
		delivery->certain =
			theirs->exited || !rt_alive(&qp->object) || qp->snapshot.recv_failed ||
			rt_peer_after(&delivery->peer, valid_until, delivery->datagram->time);
	}
}

static void conclude(struct rt_failure *failure, const struct rt_engine *sender,
		     const struct delivery *delivery)
{
	const struct rt_peer *peer = &delivery->peer;
	const struct rt_ev_datagram *sent = &delivery->datagram->sent;
	enum rt_confidence confidence = delivery->certain ? RT_CONFIRMED : RT_LIKELY;
	struct rt_finding *finding = &failure->finding;

	if (delivery->fault == RT_CAUSE_QKEY_MISMATCH) {
		rt_conclude(finding, delivery->fault, confidence,
			    "the datagram has Q_Key 0x%x, but the receiving QP has 0x%x.",
			    delivery->qkey, peer->qp->attr.qkey);
		rt_fix(finding, "send with remote_qkey 0x%x, or give the receiving QP qkey 0x%x.",
		       peer->qp->attr.qkey, delivery->qkey);
		rt_values(finding, RT_NUMBER("qkey", delivery->qkey),
			  RT_NUMBER("remote_qkey", sent->remote_qkey),
			  RT_NUMBER("peer_qkey", peer->qp->attr.qkey));
	} else {
		rt_conclude(finding, delivery->fault, confidence,
			    "a datagram of %s needs %" PRIu64 " with its 40-byte header, but the "
			    "receive has room for %" PRIu64 ".",
			    rt_counted(sent->length, "byte").text, sent->length + RT_GRH_BYTES,
			    delivery->room);
		rt_fix(finding, "post UD receives of at least %s. The data starts at offset 40.",
		       rt_counted(sent->length + RT_GRH_BYTES, "byte").text);
		rt_values(finding, RT_NUMBER("message_length", sent->length),
			  RT_NUMBER("recv_length", delivery->room),
			  RT_NUMBER("needed_length", sent->length + RT_GRH_BYTES));
	}
	rt_evidence(finding, "%s sent %s with remote_qkey 0x%x, at %s.",
		    rt_qp_text(sender, delivery->sender).text,
		    rt_counted(sent->length, "byte").text, sent->remote_qkey,
		    rt_site_text(sender, &delivery->datagram->site).text);
	if (delivery->qkey != sent->remote_qkey)
		rt_evidence(finding, "a key with its top bit set stands for the sending QP's own.");
	rt_evidence(finding, "%s, made at %s, completed %s.",
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_made_at(peer->engine, &peer->qp->object),
		    rt_counted(peer->qp->snapshot.recv_completed, "receive").text);
	rt_settle(failure, peer);
}

static void report(struct rt_engine *engine, const struct delivery *delivery)
{
	struct rt_failure *failure = RT_FIND_FAILURE_ON(
		receive, delivery->peer.engine, delivery->peer.qp->object.serial,
		rt_is_open_error(receive) && (rt_completed_with(receive, IBV_WC_LOC_LEN_ERR) ||
					      receive->finding.id == RT_CAUSE_RECV_TOO_SMALL));

	if (failure && delivery->fault != RT_CAUSE_QKEY_MISMATCH) {
		conclude(failure, engine, delivery);
		rt_name_peer(failure, &(struct rt_peer){ engine, &engine->process, delivery->sender,
							 .ambiguous = delivery->peer.ambiguous });
		return;
	}
	failure = rt_unseen_failure(engine, delivery->sender);
	failure->event.time = delivery->datagram->time;
	failure->finding.severity = RT_WARNING;
	rt_set_text(&failure->finding.summary, "a datagram was dropped by its receiver");
	rt_locate(failure, "posted", &delivery->datagram->site);
	conclude(failure, engine, delivery);
	rt_name_peer(failure, &delivery->peer);
	rt_failure_add(failure);
}

/* A QP number can have had several owners. The datagram is lost only if it suits none of them. */
static struct delivery follow(const struct rt_job *job, struct rt_engine *engine,
			      const struct rt_qp *qp, const struct rt_datagram *datagram)
{
	const struct rt_process *process = &engine->process;
	RT_SCOPED rt_sides named = rt_qps_at(job, &datagram->path, datagram->sent.remote_qpn);
	const struct rt_side ours = { engine, qp, NULL };
	struct delivery found = { 0 };
	uint32_t qkey = datagram->sent.remote_qkey;
	size_t owners = 0;

	if (qkey & QKEY_USE_OWN && !rt_adapter_for(process, &qp->object)->ignores_qkey_top_bit)
		qkey = qp->attr.qkey;
	RT_EACH_ITEM(theirs, named) {
		struct delivery next = { qp, datagram, qkey,
					 .peer = rt_as_peer(job, process, theirs) };

		if (rt_other_jobs(process, &theirs->engine->process) ||
		    rt_other_subnets(&ours, &datagram->path, theirs) || !may_have_existed(&next))
			continue;
		inspect(&next);
		if (!owners++ || found.fault != RT_CAUSE_UNEXPLAINED)
			found = next;
	}

	/*
	 * Unless the clocks are tied, the QP may be one that had the number in another run. That is
	 * likely if it has received something.
	 */
	if (found.peer.qp)
		found.peer.ambiguous = owners > 1 || (!rt_clocks_are_tied(&found.peer) &&
						      found.peer.qp->snapshot.recv_completed);
	return found;
}

void rt_check_datagrams(const struct rt_job *job, struct rt_engine *engine, const struct rt_qp *qp)
{
	const struct rt_ev_port_limits *limits = rt_port_limits(RT_PORT_OF(&engine->process, qp));

	RT_EACH_ITEM(datagram, qp->datagrams) {
		struct delivery delivery;

		/* A datagram above the MTU never left, and the sender's own rules report it. */
		if (limits && datagram->sent.length > rt_mtu_bytes(limits->active_mtu))
			continue;
		delivery = follow(job, engine, qp, datagram);
		if (delivery.fault != RT_CAUSE_UNEXPLAINED)
			report(engine, &delivery);
	}
}
