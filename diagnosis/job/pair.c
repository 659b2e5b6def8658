/* Two ends of a connection whose attributes disagree. */
#include <byteswap.h>

#include "diagnosis/job/steps.h"
#include "tracepoints/address.h"

#define PKEY_FULL_MEMBER 0x8000

static void state_destination(struct rt_finding *finding, const struct rt_engine *engine,
			      const struct rt_qp *qp, bool is_peer)
{
	const struct rt_process *process = &engine->process;

	rt_evidence(finding, "%s is at %s, and sends to QP 0x%x at %s, as set at %s.",
		    rt_qp_text(engine, qp).text, rt_source_text(process, qp).text,
		    qp->attr.dest_qp_num, rt_destination_text(process, qp).text,
		    rt_site_text(engine, &qp->ready_to_receive.site).text);
	rt_values(finding,
		  RT_TEXT(is_peer ? "peer_source" : "source", rt_source_text(process, qp).text),
		  RT_TEXT(is_peer ? "peer_destination" : "destination",
			  rt_destination_text(process, qp).text),
		  RT_NUMBER(is_peer ? "peer_dest_qp_num" : "dest_qp_num", qp->attr.dest_qp_num),
		  RT_NUMBER(is_peer ? "peer_sgid_index" : "sgid_index", qp->attr.sgid_index));
	if (qp->attr.is_global)
		rt_text_value(finding, is_peer ? "peer_dgid" : "dgid",
			      rt_address_plain(&qp->attr.dgid).text);
}

/* Folds under the failure what the same mistake caused at the other end. */
static bool fold_other_end(struct rt_failure *failure, const struct rt_peer *peer)
{
	RT_EACH_ITEM(theirs, *rt_failures_on(peer->engine, peer->qp->object.serial))
		if (rt_is_open(*theirs) &&
		    (*theirs)->finding.severity <= failure->finding.severity &&
		    (rt_is_silence(*theirs) || (*theirs)->finding.id == failure->finding.id))
			rt_fold_under(*theirs, failure);
	return true;
}

static void state_where_set(struct rt_failure *failure, const struct rt_stamp *ours,
			    const struct rt_peer *peer)
{
	rt_evidence(&failure->finding, "this side set it at %s; %s got its own at %s.",
		    rt_site_text(failure->engine, &ours->site).text,
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_site_text(peer->engine, &peer->qp->ready_to_receive.site).text);
	rt_cite(&failure->finding, "where this side set it", failure->engine, &ours->site);
	rt_cite(&failure->finding, "where the peer did", peer->engine,
		&peer->qp->ready_to_receive.site);
}

bool rt_check_numbers(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	bool ours_wrong = qp->attr.dest_qp_num != peer->qp->made.qp_num;
	const struct rt_qp *wrong = ours_wrong ? qp : peer->qp, *meant = ours_wrong ? peer->qp : qp;
	struct rt_finding *finding = &failure->finding;

	if (wrong->attr.dest_qp_num == meant->made.qp_num)
		return false;
	rt_conclude_by(
		peer, failure, RT_CAUSE_WRONG_QPN, RT_CONFIRMED,
		"the QPs do not point at each other: %s dest_qp_num is 0x%x, but %s QP is 0x%x.",
		ours_wrong ? "this side's" : "the peer's", wrong->attr.dest_qp_num,
		ours_wrong ? "the peer's" : "this side's", meant->made.qp_num);
	state_destination(finding, failure->engine, rt_failed_qp(failure), false);
	state_destination(finding, peer->engine, peer->qp, true);
	if (wrong->attr.dest_qp_num == bswap_32(meant->made.qp_num))
		rt_evidence(finding, "that is the right number with its bytes swapped.");
	else if (wrong->attr.dest_qp_num == wrong->made.qp_num)
		rt_evidence(finding, "that is the QP's own number.");
	rt_text_value(finding, "wrong_side", ours_wrong ? "this" : "peer");
	rt_fix(finding, "set each side's dest_qp_num to the other's qp_num, and check how the "
			"numbers are exchanged.");
	return fold_other_end(failure, peer);
}

/* What `from` gets wrong about where `to` is, or else an empty text. */
static struct rt_text address_fault(const struct rt_job *job, const struct rt_side *from,
				    const struct rt_side *to, bool *certain)
{
	const struct rt_process *sender = &from->engine->process, *receiver = &to->engine->process;
	const struct rt_ev_port *port = rt_port_seen(RT_PORT_OF(receiver, to->qp));
	const struct rt_ev_gid *gid = rt_source_gid(receiver, to->qp);
	const struct rt_ev_modify_qp *attr = &from->qp->attr;
	struct rt_name named = rt_address_plain(&attr->dgid);

	*certain = true;
	if (port && port->link_layer == IBV_LINK_LAYER_INFINIBAND) {
		bool own_gid = RT_FIND(receiver->host.gids_seen, each,
				       RT_ON_PORT(each, port->device.text, port->port_num) &&
					       rt_address_equal(&each->gid, &attr->dgid));

		/* With a global route, the LID may be a router's. */
		*certain = !attr->is_global;
		if (attr->dlid - port->lid >= 1U << (port->lmc & 7))
			return rt_format("sends to LID %u, but the other is at LID %u", attr->dlid,
					 port->lid);
		*certain = true;
		if (attr->is_global && !own_gid && receiver->host.gids_seen.count)
			return rt_format("sends to GID %s, which the other's port does not have",
					 named.text);
	} else if (gid && attr->is_global && !rt_address_equal(&gid->gid, &attr->dgid)) {
		/* Some hardware accepts packets for any address of the port, in the same family. */
		*certain = !rt_reaches(job, from->qp, to) ||
			   rt_address_is_ipv4(&gid->gid) != rt_address_is_ipv4(&attr->dgid) ||
			   rt_adapter_for(sender, &from->qp->object)->checks_destination_gid;
		return rt_format("sends to %s, but the other uses %s (GID index %u)", named.text,
				 rt_address_plain(&gid->gid).text, gid->gid_index);
	}
	return (struct rt_text){ "" };
}

static const struct rt_ev_pkey *pkey_of(const struct rt_process *process, const struct rt_qp *qp)
{
	return RT_FIND(
		process->host.pkeys, pkey,
		pkey->pkey_index == qp->attr.pkey_index &&
			RT_ON_PORT(pkey, rt_device_name(process, qp), rt_port_number(process, qp)));
}

static bool conclude_other_fabric(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;
	const struct rt_ev_gid *a = rt_source_gid(&failure->engine->process, qp);
	const struct rt_ev_gid *b = rt_source_gid(peer->process, peer->qp);
	const struct rt_ev_pkey *p = pkey_of(&failure->engine->process, qp);
	const struct rt_ev_pkey *q = pkey_of(peer->process, peer->qp);

	if (a && b && a->gid_type.text[0] && b->gid_type.text[0] &&
	    strcmp(a->gid_type.text, b->gid_type.text) != 0) {
		rt_conclude_by(peer, failure, RT_CAUSE_ADDRESS_MISMATCH, RT_CONFIRMED,
			       "this side uses %s (GID index %u), and the peer %s (GID index %u).",
			       a->gid_type.text, a->gid_index, b->gid_type.text, b->gid_index);
		rt_values(finding, RT_TEXT("gid_type", a->gid_type.text),
			  RT_TEXT("peer_gid_type", b->gid_type.text));
		rt_fix(finding, "choose GID indexes of the same type on both sides. `rdmatrace "
				"doctor` lists each host's.");
		return true;
	}
	if (!p || !q ||
	    (!((p->pkey ^ q->pkey) & ~PKEY_FULL_MEMBER) && (p->pkey | q->pkey) & PKEY_FULL_MEMBER))
		return false;
	rt_conclude_by(peer, failure, RT_CAUSE_ADDRESS_MISMATCH, RT_CONFIRMED,
		       "this side has P_Key 0x%04x (index %u) and the peer 0x%04x (index %u): %s.",
		       p->pkey, p->pkey_index, q->pkey, q->pkey_index,
		       p->pkey == q->pkey ? "two limited members cannot talk"
					  : "they are in different partitions");
	rt_values(finding, RT_NUMBER("pkey", p->pkey), RT_NUMBER("peer_pkey", q->pkey));
	rt_fix(finding, "choose a pkey_index on each side that has the same partition, with one "
			"side a full member (bit 0x8000).");
	return true;
}

bool rt_check_addresses(const struct rt_job *job, struct rt_failure *failure,
			const struct rt_peer *peer)
{
	struct rt_side ours = { failure->engine, rt_failed_qp(failure), NULL };
	struct rt_side theirs = { peer->engine, peer->qp, NULL };
	struct rt_finding *finding = &failure->finding;
	bool certain;
	struct rt_text fault = address_fault(job, &ours, &theirs, &certain);
	bool ours_wrong = fault.text[0];

	if (!ours_wrong)
		fault = address_fault(job, &theirs, &ours, &certain);
	if (fault.text[0]) {
		rt_conclude_by(peer, failure, RT_CAUSE_ADDRESS_MISMATCH,
			       certain ? RT_CONFIRMED : RT_LIKELY, "%s %s.",
			       ours_wrong ? "this side" : "the peer", fault.text);
		rt_text_value(finding, "wrong_side", ours_wrong ? "this" : "peer");
		rt_fix(finding, "have each side send the other the LID, or the GID at the "
				"sgid_index, that its QP really uses.");
	} else if (!conclude_other_fabric(failure, peer)) {
		return false;
	}
	state_destination(finding, failure->engine, rt_failed_qp(failure), false);
	state_destination(finding, peer->engine, peer->qp, true);
	return fold_other_end(failure, peer);
}

/* XRC's two ends, and drivers' own types, differ by design. */
static bool types_differ(const struct rt_qp *a, const struct rt_qp *b)
{
	return (a->made.qp_type == IBV_QPT_RC && b->made.qp_type == IBV_QPT_UC) ||
	       (a->made.qp_type == IBV_QPT_UC && b->made.qp_type == IBV_QPT_RC);
}

bool rt_check_types(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (!types_differ(qp, peer->qp))
		return false;
	rt_conclude_by(peer, failure, RT_CAUSE_TYPE_MISMATCH, RT_CONFIRMED,
		       "this QP is %s, but the peer's is %s, which drops its packets.",
		       RT_NAME_OF(qp_type, qp->made.qp_type),
		       RT_NAME_OF(qp_type, peer->qp->made.qp_type));
	rt_evidence(&failure->finding, "this side made its QP at %s; %s was made at %s.",
		    rt_made_at(failure->engine, &qp->object),
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_made_at(peer->engine, &peer->qp->object));
	rt_cite(&failure->finding, "where the QP was made", failure->engine,
		&qp->object.created.site);
	rt_cite(&failure->finding, "where the peer's was", peer->engine,
		&peer->qp->object.created.site);
	rt_values(&failure->finding, RT_CONSTANT("qp_type", qp_type, qp->made.qp_type),
		  RT_CONSTANT("peer_qp_type", qp_type, peer->qp->made.qp_type));
	rt_fix(&failure->finding, "create both QPs with the same qp_type.");
	return fold_other_end(failure, peer);
}

bool rt_check_psn(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	uint32_t sent = qp->attr.sq_psn & RT_PSN_MASK;
	uint32_t expected = peer->qp->attr.rq_psn & RT_PSN_MASK;
	uint32_t behind = (expected - sent) & RT_PSN_MASK;

	/* A UC responder accepts any PSN at the start of a message. */
	if (!rt_psns_differ(qp, peer->qp) || qp->made.qp_type == IBV_QPT_UC ||
	    !(peer->qp->attr.attr_mask & IBV_QP_RQ_PSN))
		return false;
	rt_conclude_by(peer, failure, RT_CAUSE_PSN_MISMATCH, RT_CONFIRMED,
		       "this side's sq_psn is %u (0x%x), but the peer's rq_psn is %u (0x%x).", sent,
		       sent, expected, expected);
	state_where_set(failure, &qp->ready_to_send, peer);
	rt_values(&failure->finding, RT_NUMBER("sq_psn", sent), RT_NUMBER("peer_rq_psn", expected));
	if (behind <= RT_PSN_MASK / 2) {
		rt_number_value(&failure->finding, "packets_taken_for_repeats", behind);
		rt_evidence(&failure->finding,
			    "the peer takes the first %s for repeats, so requests can succeed and "
			    "their data be lost.",
			    rt_counted(behind, "packet").text);
	}
	rt_fix(&failure->finding, "set each side's rq_psn to the other's sq_psn.");
	return fold_other_end(failure, peer);
}

bool rt_check_mtu(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	uint32_t ours = rt_mtu_bytes(qp->attr.path_mtu);
	uint32_t theirs = rt_mtu_bytes(peer->qp->attr.path_mtu);
	uint32_t smaller = ours < theirs ? ours : theirs;
	struct rt_finding *finding = &failure->finding;

	if (!smaller || ours == theirs ||
	    (finding->severity == RT_ERROR &&
	     !RT_FIND(failure->requests, request, request->wr.length > smaller)))
		return false;
	rt_conclude_by(peer, failure, RT_CAUSE_MTU_MISMATCH, RT_CONFIRMED,
		       "this side's path_mtu is %u, but the peer's is %u, so a message above %u "
		       "bytes is cut into packets of the wrong size.",
		       ours, theirs, smaller);
	rt_values(finding, RT_NUMBER("path_mtu", ours), RT_NUMBER("peer_path_mtu", theirs));
	state_where_set(failure, &qp->ready_to_receive, peer);
	rt_fix(finding,
	       "use IBV_MTU_%u on both sides: exchange the ports' active_mtu, and take the "
	       "smaller.",
	       smaller);
	return fold_other_end(failure, peer);
}

static void warn_if(bool (*check)(struct rt_failure *, const struct rt_peer *), enum rt_cause id,
		    const char *what, struct rt_engine *engine, const struct rt_qp *qp,
		    const struct rt_peer *peer)
{
	struct rt_failure *failure;

	if (rt_finding_on(engine, qp->object.serial, id) ||
	    rt_finding_on(peer->engine, peer->qp->object.serial, id))
		return;
	failure = rt_unseen_failure(engine, qp);
	failure->finding.severity = RT_WARNING;
	rt_set_text(&failure->finding.summary,
		    "requests were posted on a connection whose %s disagree", what);
	rt_locate(failure, "connected", &qp->ready_to_receive.site);
	rt_add_if(check(failure, peer), failure);
}

void rt_find_silent_mismatch(struct rt_engine *engine, const struct rt_qp *qp,
			     const struct rt_peer *peer)
{
	/* rdma_cm settles these itself. */
	if (qp->id || peer->id || !qp->snapshot.send_posted)
		return;
	if (types_differ(qp, peer->qp))
		warn_if(rt_check_types, RT_CAUSE_TYPE_MISMATCH, "QP types", engine, qp, peer);
	if (rt_psns_differ(qp, peer->qp))
		warn_if(rt_check_psn, RT_CAUSE_PSN_MISMATCH, "PSNs", engine, qp, peer);
	if (qp->attr.path_mtu != peer->qp->attr.path_mtu)
		warn_if(rt_check_mtu, RT_CAUSE_MTU_MISMATCH, "path MTUs", engine, qp, peer);
}
