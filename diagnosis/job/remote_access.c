/* Checks a request against the peer's memory regions, as the peer's device did. */
#include <byteswap.h>

#include "diagnosis/job/steps.h"

#define WINDOW_INDEX(rkey) ((rkey) >> 8) /* each bind changes the low byte */

struct access {
	const struct rt_peer *peer;
	const struct rt_process *theirs;
	const struct rt_request *request;
	uint64_t length;
	int64_t seen_at; /* our time by which it had been served or refused */
	bool refused;	 /* something on this connection is known to have failed */
	bool by_status;	 /* and its status was IBV_WC_REM_ACCESS_ERR */
};

/* RT_CAUSE_UNEXPLAINED means that the request is sound; `unknown` that it cannot be checked. */
struct verdict {
	enum rt_cause cause;
	const struct rt_mr *mr;
	bool unknown, doubtful;
};

static bool on_peer_device(const struct access *access, const struct rt_mr *mr)
{
	return !strcmp(rt_device_of(access->theirs, &mr->object)->name.text,
		       rt_device_of(access->theirs, &access->peer->qp->object)->name.text);
}

static bool gone_before_post(const struct access *access, const struct rt_mr *mr)
{
	return !rt_alive(&mr->object) &&
	       rt_peer_before(access->peer, mr->object.destroyed.time, access->request->not_before);
}

static bool made_too_late(const struct access *access, const struct rt_mr *mr)
{
	return rt_peer_after(access->peer, mr->object.created.began, access->seen_at);
}

static struct verdict check_region(const struct access *access, const struct rt_mr *mr)
{
	uint64_t mr_domain = rt_domain_of(access->theirs, &mr->object);
	uint64_t qp_domain = rt_domain_of(access->theirs, &access->peer->qp->object);
	struct verdict verdict = { .mr = mr };

	if (mr->region.kind == RT_MR_IMPORTED || mr->region.kind == RT_MR_NULL)
		verdict.unknown = true;
	else if (mr_domain && qp_domain && mr_domain != qp_domain)
		verdict.cause = RT_CAUSE_REMOTE_PD_MISMATCH;
	else if (!(mr->region.access & rt_remote_access_needed(&access->request->wr)))
		verdict.cause = RT_CAUSE_REMOTE_MR_PERMISSION;
	else if (!rt_covers(mr, access->request->wr.remote_addr, access->length))
		verdict.cause = RT_CAUSE_REMOTE_OUT_OF_BOUNDS;
	return verdict;
}

static const struct rt_mr *region_with_key(const struct access *access, uint32_t rkey)
{
	RT_EACH_NEWEST(const struct rt_mr, mr, access->theirs, RT_KIND_MR)
		if (mr->region.rkey == rkey && !made_too_late(access, mr))
			return mr;
	return NULL;
}

/* The absence of a key proves nothing if keys can come from somewhere that was not recorded. */
static bool all_keys_seen(const struct access *access)
{
	const struct rt_process *theirs = access->theirs;

	RT_EACH_OBJECT(const struct rt_other, window, theirs, RT_KIND_OTHER)
		if (window->object.created.call == RT_EV_ibv_alloc_mw &&
		    WINDOW_INDEX(window->rkey) == WINDOW_INDEX(access->request->wr.rkey))
			return false;
	/* The analyzer forgets no region whose key a request names, but a state dump can. */
	return rt_sequence_unbroken(theirs) && !(theirs->forgot_objects && theirs->is_restated) &&
	       rt_domain_of(theirs, &access->peer->qp->object) &&
	       !(theirs->blind_spots & (1U << RT_BLIND_DEVX | 1U << RT_BLIND_FOREIGN_KEYS));
}

static bool recorded_past(const struct access *access)
{
	return access->theirs->exited || access->theirs->signal ||
	       rt_happened(&access->peer->qp->closed) || rt_happened(&access->peer->qp->broken) ||
	       rt_peer_after(access->peer, access->theirs->last_time, access->seen_at);
}

static struct verdict check_missing_key(const struct access *access)
{
	const struct rt_ev_request *wr = &access->request->wr;
	const struct rt_mr *swapped = region_with_key(access, bswap_32(wr->rkey));
	const struct rt_mr *elsewhere = region_with_key(access, wr->rkey);

	if (!all_keys_seen(access))
		return (struct verdict){ .unknown = true };
	if (swapped && on_peer_device(access, swapped))
		return (struct verdict){ .cause = RT_CAUSE_RKEY_BYTE_ORDER, .mr = swapped };
	if (elsewhere && rt_covers(elsewhere, wr->remote_addr, 1))
		return (struct verdict){ .cause = RT_CAUSE_REMOTE_PD_MISMATCH, .mr = elsewhere };
	if (!recorded_past(access))
		return (struct verdict){ .cause = RT_CAUSE_RKEY_UNKNOWN,
					 .doubtful = true,
					 .unknown = !access->refused };
	return (struct verdict){ .cause = RT_CAUSE_RKEY_UNKNOWN };
}

/*
 * A key can be reused, so this checks every region that may have had it at the time. If they give
 * different causes, the verdict is doubtful.
 */
static struct verdict check_request(const struct access *access)
{
	const struct rt_mr *gone = NULL;
	struct verdict verdict = { 0 };

	RT_EACH_OBJECT(const struct rt_mr, mr, access->theirs, RT_KIND_MR) {
		struct verdict next;

		if (mr->region.rkey != access->request->wr.rkey || !on_peer_device(access, mr) ||
		    made_too_late(access, mr))
			continue;
		if (gone_before_post(access, mr)) {
			gone = mr;
			continue;
		}
		next = check_region(access, mr);
		next.doubtful = verdict.mr && (verdict.doubtful || verdict.cause != next.cause);
		verdict = next;
	}
	if (verdict.mr) {
		verdict.unknown |= verdict.doubtful && !access->refused;
		return verdict;
	}
	if (gone)
		return (struct verdict){ .cause = RT_CAUSE_REMOTE_DEREGISTERED,
					 .mr = gone,
					 .unknown = !all_keys_seen(access) };
	return check_missing_key(access);
}

/*
 * A device does not refuse a sound request to a live region of ordinary memory. So if a sound
 * request was refused, its region must have been deregistered by then.
 */
static struct verdict check_late_deregistration(const struct access *access)
{
	struct verdict verdict = check_request(access);
	const struct rt_mr *mr = verdict.mr;
	const struct rt_stamp *broken;

	if (verdict.unknown || !mr || rt_alive(&mr->object) ||
	    rt_peer_after(access->peer, mr->object.destroyed.began, access->seen_at))
		return (struct verdict){ 0 };
	verdict.cause = RT_CAUSE_REMOTE_DEREGISTERED;
	verdict.doubtful |=
		!rt_peer_before(access->peer, mr->object.destroyed.time, access->seen_at) &&
		(mr->region.kind != RT_MR_MEMORY || mr->region.access & IBV_ACCESS_ON_DEMAND);
	if (access->by_status)
		return verdict;

	/* A lost connection has other causes too, and programs deregister when they lose one. */
	broken = &access->peer->qp->broken;
	if (rt_happened(broken)
		    ? broken->seq < mr->object.destroyed.seq
		    : !rt_peer_before(access->peer, mr->object.destroyed.time, access->seen_at))
		return (struct verdict){ 0 };
	verdict.doubtful |= broken->call != RT_EV_ibv_get_async_event;
	return verdict;
}

static void state_region(struct rt_finding *finding, const struct access *access,
			 const struct rt_mr *mr)
{
	rt_evidence(finding, "%s registered rkey 0x%x as %s.", rt_who(access->theirs).text,
		    mr->region.rkey, rt_region_text(access->peer->engine, mr).text);
	rt_cite_region(finding, access->peer->engine, mr);
	rt_values(finding, RT_NUMBER("peer_rkey", mr->region.rkey),
		  RT_NUMBER("peer_mr_addr", mr->region.iova),
		  RT_NUMBER("peer_mr_length", mr->region.length),
		  RT_NUMBER("peer_mr_access", mr->region.access),
		  RT_TEXT("peer_mr_site", rt_made_at(access->peer->engine, &mr->object)));
}

/* Puts a deeper cause in the place of the one that the finding has, which becomes evidence. */
static void deepen(struct rt_finding *finding, const char *cause, const char *fix)
{
	rt_evidence(finding, "so %s", finding->cause ?: "");
	rt_set_text(&finding->cause, "%s", cause);
	rt_fix(finding, "%s", fix);
}

/* Says how an address outside the region may have been spoiled on its way here. */
static void state_address_mistake(struct rt_finding *finding, const struct rt_mr *mr,
				  uint64_t address)
{
	if (rt_covers(mr, bswap_64(address), 1)) {
		rt_text_value(finding, "address_mistake", "byte_swapped");
		deepen(finding, "the remote address has its bytes swapped.",
		       "convert it on both sides (htobe64 when sending it, be64toh on receipt), or "
		       "on neither.");
	} else if (rt_covers(mr, (mr->region.iova & ~(uint64_t)UINT32_MAX) | (uint32_t)address,
			     1)) {
		rt_text_value(finding, "address_mistake", "truncated");
		deepen(finding,
		       "the remote address has passed through a 32-bit type: only its low half is "
		       "right.",
		       "keep it in a uint64_t all the way, and convert it with htobe64, not "
		       "htonl.");
	} else if (address < mr->region.length) {
		rt_text_value(finding, "address_mistake", "offset");
		deepen(finding,
		       "the remote address looks like an offset, but must be the peer's virtual "
		       "address.",
		       "have the peer send its region's address with the key, and add the offset "
		       "to that.");
	}
}

static void conclude_out_of_bounds(struct rt_finding *finding, const struct access *access,
				   const struct rt_mr *mr)
{
	const struct rt_ev_request *wr = &access->request->wr;
	uint64_t offset = wr->remote_addr - mr->region.iova;
	bool before = wr->remote_addr < mr->region.iova;
	uint64_t excess = before ? -offset : offset + access->length - mr->region.length;

	rt_conclude(finding, RT_CAUSE_REMOTE_OUT_OF_BOUNDS, RT_CONFIRMED,
		    "the %s %s %s %s the peer's memory region.", rt_operation(wr->opcode),
		    before ? "starts" : "ends", rt_counted(excess, "byte").text,
		    before ? "before" : "past");
	rt_number_value(finding, before ? "bytes_before" : "bytes_past", excess);
	if (rt_covers(mr, wr->remote_addr, 1))
		rt_fix(finding, "register the whole buffer, or access at most %s there.",
		       rt_counted(mr->region.length - offset, "byte").text);
	else
		rt_fix(finding,
		       "use an address from 0x%" PRIx64 " to 0x%" PRIx64
		       " with this key, and check how the address reaches this side.",
		       mr->region.iova, mr->region.iova + mr->region.length - 1);
}

static void conclude(struct rt_finding *finding, const struct access *access,
		     struct verdict verdict)
{
	const struct rt_ev_request *wr = &access->request->wr;
	struct rt_text flag = rt_flags(rt_access_names, rt_remote_access_needed(wr));

	switch (verdict.cause) {
	case RT_CAUSE_REMOTE_OUT_OF_BOUNDS:
		conclude_out_of_bounds(finding, access, verdict.mr);
		break;
	case RT_CAUSE_REMOTE_MR_PERMISSION:
		rt_conclude(finding, verdict.cause, RT_CONFIRMED,
			    "the peer's memory region lacks %s.", flag.text);
		rt_number_value(finding, "needed_access", rt_remote_access_needed(wr));
		rt_fix(finding, "add %s%s where the peer registers it, at %s.", flag.text,
		       wr->opcode == IBV_WR_RDMA_READ ? "" : " (with IBV_ACCESS_LOCAL_WRITE)",
		       rt_made_at(access->peer->engine, &verdict.mr->object));
		break;
	case RT_CAUSE_REMOTE_PD_MISMATCH:
		rt_conclude(
			finding, verdict.cause, RT_CONFIRMED,
			"the peer's memory region and its QP are in different protection domains.");
		rt_fix(finding, "have the peer register the buffer in its QP's protection domain "
				"(qp->pd, or id->pd with rdma_cm).");
		break;
	case RT_CAUSE_REMOTE_DEREGISTERED:
		rt_conclude(finding, verdict.cause, RT_CONFIRMED,
			    "the peer had already deregistered the memory region with rkey 0x%x.",
			    wr->rkey);
		rt_fix(finding, "keep the region registered until this side has said that its "
				"requests are complete, or send the new key.");
		break;
	case RT_CAUSE_RKEY_BYTE_ORDER:
		rt_conclude(finding, verdict.cause, RT_CONFIRMED,
			    "rkey 0x%x is the peer's rkey 0x%x with its bytes swapped.", wr->rkey,
			    verdict.mr->region.rkey);
		rt_fix(finding, "convert the key on both sides (htonl when sending it, ntohl on "
				"receipt), or on neither.");
		break;
	default:
		rt_conclude(finding, verdict.cause, RT_CONFIRMED,
			    "the peer never had a memory region with rkey 0x%x.", wr->rkey);
		rt_fix(finding, "use the rkey of the peer's region, and check how it reaches this "
				"side: it is not a local key, and must arrive before it is used.");
	}
}

static void state_domain(struct rt_finding *finding, const struct access *access, const char *key,
			 const char *what, const struct rt_object *object)
{
	const struct rt_object *pd = rt_by_serial(access->theirs, object->owner);

	if (!pd)
		return;
	rt_number_value(finding, key, pd->handle);
	rt_evidence(finding, "%s is in PD 0x%" PRIx64 " of %s, allocated at %s.", what, pd->handle,
		    rt_device_of(access->theirs, pd)->name.text,
		    rt_site_text(access->peer->engine, &pd->created.site).text);
}

static void state_covering_region(struct rt_finding *finding, const struct access *access)
{
	RT_EACH_NEWEST(const struct rt_mr, mr, access->theirs, RT_KIND_MR) {
		if (rt_covers(mr, access->request->wr.remote_addr, 1) &&
		    !gone_before_post(access, mr)) {
			rt_evidence(finding, "the region that covers the address has rkey 0x%x.",
				    mr->region.rkey);
			state_region(finding, access, mr);
			return;
		}
	}
	rt_evidence(finding, "no region of %s covers the address either.",
		    rt_who(access->theirs).text);
}

static void state_evidence(struct rt_finding *finding, const struct access *access,
			   struct verdict verdict)
{
	const struct rt_mr *mr = verdict.mr;

	if (!mr) {
		state_covering_region(finding, access);
		return;
	}
	state_region(finding, access, mr);
	if (verdict.cause == RT_CAUSE_REMOTE_MR_PERMISSION)
		rt_evidence(finding, "its access flags are %s.",
			    rt_flags(rt_access_names, mr->region.access).text);
	if (verdict.cause == RT_CAUSE_REMOTE_DEREGISTERED) {
		rt_peer_call_values(finding, access->peer, &mr->object.destroyed);
		rt_evidence(finding, "it went in %s, %s after it was registered.",
			    rt_stamp_text(access->peer->engine, &mr->object.destroyed).text,
			    rt_seconds(mr->object.destroyed.time - mr->object.created.time).text);
	}
	if (verdict.cause == RT_CAUSE_REMOTE_PD_MISMATCH) {
		state_domain(finding, access, "peer_mr_pd", "the region", &mr->object);
		state_domain(finding, access, "peer_qp_pd",
			     rt_format("its QP 0x%x", access->peer->qp->made.qp_num).text,
			     &access->peer->qp->object);
	}
	if (verdict.cause == RT_CAUSE_REMOTE_OUT_OF_BOUNDS &&
	    !rt_covers(mr, access->request->wr.remote_addr, 1))
		state_address_mistake(finding, mr, access->request->wr.remote_addr);
}

/*
 * UCX sends atomics through a second key, which shows the same region at a shifted address. The
 * program knows only the region itself, so an overrun is restated in its terms.
 */
static struct rt_request through_indirect_key(const struct access *access, struct verdict *verdict)
{
	struct rt_request request = *access->request, inner = request;
	const struct rt_mr *outer = verdict->mr, *region;

	if (verdict->cause != RT_CAUSE_REMOTE_OUT_OF_BOUNDS || !outer->inner.length)
		return request;
	inner.wr.rkey = outer->inner.key;
	inner.wr.remote_addr += outer->inner.addr - outer->region.iova;
	region = region_with_key(access, inner.wr.rkey);
	if (!region || rt_covers(region, inner.wr.remote_addr, access->length))
		return request;
	verdict->mr = region;
	return inner;
}

static void report(struct rt_failure *failure, struct access access, struct verdict verdict)
{
	const struct rt_ev_request sent = access.request->wr;
	struct rt_request request = through_indirect_key(&access, &verdict);

	rt_blame_request(failure, &request);
	access.request = failure->requests.item;
	failure->region = verdict.mr;
	failure->region_engine = access.peer->engine;
	conclude(&failure->finding, &access, verdict);
	rt_evidence(&failure->finding, "%s.",
		    rt_request_text(failure->engine, access.request).text);
	if (sent.rkey != request.wr.rkey) {
		rt_evidence(&failure->finding,
			    "it was sent as address 0x%" PRIx64 " of the indirect key 0x%x.",
			    sent.remote_addr, sent.rkey);
		rt_values(&failure->finding, RT_NUMBER("indirect_addr", sent.remote_addr),
			  RT_NUMBER("indirect_rkey", sent.rkey));
	}
	state_evidence(&failure->finding, &access, verdict);
	if (verdict.doubtful)
		failure->finding.confidence = RT_LIKELY;
	rt_settle(failure, access.peer);
}

/* The peer serves requests in order and stops at the first that it refuses. */
bool rt_check_remote_access(struct rt_failure *failure, const struct rt_peer *peer, bool refused)
{
	struct access access = { .peer = peer,
				 .theirs = peer->process,
				 .seen_at = failure->event.time,
				 .refused = refused,
				 .by_status = rt_completed_with(failure, IBV_WC_REM_ACCESS_ERR) };
	bool unchecked = false;

	for (int pass = 0; pass < 1 + refused; pass++) {
		for (size_t i = 0; i < failure->requests.count; i++) {
			const struct rt_ev_request *wr = &failure->requests.item[i].wr;
			struct verdict verdict;

			if (!rt_remote_access_needed(wr))
				continue;
			access.request = &failure->requests.item[i];
			access.length = rt_remote_access_needed(wr) == IBV_ACCESS_REMOTE_ATOMIC
						? RT_ATOMIC_BYTES
						: wr->length;
			verdict =
				pass ? check_late_deregistration(&access) : check_request(&access);
			unchecked |= verdict.unknown;
			if (verdict.unknown || verdict.cause == RT_CAUSE_UNEXPLAINED)
				continue;
			/* The cause is certain only if every earlier request could be checked. */
			verdict.doubtful |=
				unchecked ||
				(pass && failure->event.type == RT_EV_completion_error &&
				 failure->event.completion_error.unlisted);
			report(failure, access, verdict);
			return true;
		}
	}
	return false;
}
