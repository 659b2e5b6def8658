/* Datagrams that the receiver drops, with no error on either side. */
#include "diagnosis/job/rules.h"

#define GRH_SIZE 40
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
	const struct rt_object *qp = &peer->qp->object;
	int64_t gone = rt_alive(qp) ? rt_ended_by(&peer->engine->process) : qp->destroyed.time;

	return peer->qp->made.qp_type == IBV_QPT_UD &&
	       !rt_peer_after(peer, qp->created.began, delivery->datagram->time) &&
	       !rt_peer_before(peer, gone, delivery->datagram->time);
}

static void inspect(struct delivery *delivery)
{
	const struct rt_process *theirs = &delivery->peer.engine->process;
	const struct rt_qp *qp = delivery->peer.qp;
	uint64_t length = delivery->datagram->sent.length;
	int64_t valid_until;

	delivery->room = rt_largest_receive(theirs, qp, &valid_until);
	delivery->certain = true;
	if (qp->attr.attr_mask & IBV_QP_QKEY && qp->attr.qkey != delivery->qkey) {
		delivery->fault = RT_CAUSE_QKEY_MISMATCH;
	} else if (delivery->room && valid_until && delivery->room < length + GRH_SIZE) {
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
	} else {
		rt_conclude(finding, delivery->fault, confidence,
			    "a datagram of %s needs %" PRIu64 " with its 40-byte header, but the "
			    "receive has room for %" PRIu64 ".",
			    rt_counted(sent->length, "byte").text, sent->length + GRH_SIZE,
			    delivery->room);
		rt_fix(finding, "post UD receives of at least %s. The data starts at offset 40.",
		       rt_counted(sent->length + GRH_SIZE, "byte").text);
	}
	rt_evidence(finding, "%s sent %s with remote_qkey 0x%x, at %s.",
		    rt_qp_text(sender, delivery->sender).text,
		    rt_counted(sent->length, "byte").text, sent->remote_qkey,
		    rt_site_text(sender, &delivery->datagram->site).text);
	if (delivery->qkey != sent->remote_qkey)
		rt_evidence(finding, "a key with its top bit set stands for the sending QP's own.");
	rt_evidence(finding, "%s, made at %s, completed %s.",
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_site_text(peer->engine, &peer->qp->object.created.site).text,
		    rt_counted(peer->qp->snapshot.recv_completed, "receive").text);
	rt_settle(failure, peer);
}

static struct rt_failure *failed_receive(const struct rt_peer *peer)
{
	RT_EACH_FAILURE(failure, peer->engine)
		if (failure->qp == peer->qp->object.serial && rt_is_open_error(failure) &&
		    (rt_completed_with(failure, IBV_WC_LOC_LEN_ERR) ||
		     failure->finding.id == RT_CAUSE_RECV_TOO_SMALL))
			return failure;
	return NULL;
}

static void report(struct rt_engine *engine, const struct delivery *delivery)
{
	struct rt_failure *failure =
		delivery->fault == RT_CAUSE_QKEY_MISMATCH ? NULL : failed_receive(&delivery->peer);

	if (failure) {
		conclude(failure, engine, delivery);
		return;
	}
	failure = rt_unseen_failure(engine, delivery->sender);
	failure->event.time = delivery->datagram->time;
	failure->finding.severity = RT_WARNING;
	rt_set_text(&failure->finding.summary, "a datagram was dropped by its receiver");
	rt_locate(failure, "posted", &delivery->datagram->site);
	conclude(failure, engine, delivery);
	rt_failure_add(failure);
}

/* A QP number can have had several owners. The datagram is lost only if it suits none of them. */
static struct delivery follow(const struct rt_job *job, struct rt_engine *engine,
			      const struct rt_qp *qp, const struct rt_datagram *datagram)
{
	const struct rt_process *process = &engine->process;
	rt_sides named = rt_qps_at(job, &datagram->path, datagram->sent.remote_qpn);
	struct delivery found = { 0 };
	uint32_t qkey = datagram->sent.remote_qkey;
	size_t owners = 0;

	if (qkey & QKEY_USE_OWN && !rt_is_soft_roce(rt_device_of(process, &qp->object)))
		qkey = qp->attr.qkey;
	RT_EACH_ITEM(theirs, named) {
		struct delivery next = { qp, datagram, qkey,
					 .peer = rt_as_peer(job, process, theirs) };

		if (rt_other_jobs(process, &theirs->engine->process) || !may_have_existed(&next))
			continue;
		inspect(&next);
		if (!owners++ || found.fault != RT_CAUSE_UNEXPLAINED)
			found = next;
	}
	free(named.item);
	/* The QP that had the number in another run would usually have received something. */
	if (found.peer.qp)
		found.peer.ambiguous = owners > 1 || (!rt_clocks_are_tied(&found.peer) &&
						      found.peer.qp->snapshot.recv_completed);
	return found;
}

void rt_check_datagrams(const struct rt_job *job, struct rt_engine *engine, const struct rt_qp *qp)
{
	const struct rt_ev_port_limits *limits = rt_port_limits(
		&engine->process.host, rt_device_of(&engine->process, &qp->object)->name.text,
		rt_port_number(&engine->process, qp));

	RT_EACH_ITEM(datagram, qp->datagrams) {
		struct delivery delivery;

		/* One above the MTU never left, and the sender has said so itself. */
		if (limits && datagram->sent.length > rt_mtu_bytes(limits->active_mtu))
			continue;
		delivery = follow(job, engine, qp, datagram);
		if (delivery.fault != RT_CAUSE_UNEXPLAINED)
			report(engine, &delivery);
	}
}
