/* Checks a request against the peer's memory regions, as the peer's device did. */
#include <byteswap.h>
#include <string.h>

#include "diagnosis/job/rules.h"

#define ATOMIC_SIZE 8
#define WINDOW_INDEX(rkey) ((rkey) >> 8) /* each bind changes the low byte */

struct access {
	const struct rt_peer *peer;
	const struct rt_process *theirs;
	const struct rt_request *request;
	uint64_t length;
	int64_t seen_at; /* our time by which it had been served or refused */
	bool refused;	 /* something on this connection is known to have failed */
	bool by_status;	 /* and the completion says that it was an access */
};

/* RT_CAUSE_UNEXPLAINED means that the request is sound; `unknown` that it cannot be checked. */
struct verdict {
	enum rt_cause cause;
	const struct rt_mr *mr;
	bool unknown, doubtful;
};

static bool covers(const struct rt_mr *mr, uint64_t address, uint64_t length)
{
	return address >= mr->region.iova && length <= mr->region.length &&
	       address - mr->region.iova <= mr->region.length - length;
}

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
	const struct rt_ev_request *wr = &access->request->wr;
	uint64_t mr_domain = rt_domain_of(access->theirs, &mr->object);
	uint64_t qp_domain = rt_domain_of(access->theirs, &access->peer->qp->object);
	struct verdict verdict = { .mr = mr };

	if (mr->region.kind == RT_MR_IMPORTED || mr->region.kind == RT_MR_NULL) {
		verdict.unknown = true;
	} else if (mr_domain && qp_domain && mr_domain != qp_domain) {
		verdict.cause = RT_CAUSE_REMOTE_PD_MISMATCH;
	} else if (!(mr->region.access & rt_remote_access_needed(wr))) {
		verdict.cause = RT_CAUSE_REMOTE_MR_PERMISSION;
	} else if (!covers(mr, wr->remote_addr, access->length)) {
		verdict.cause = RT_CAUSE_REMOTE_OUT_OF_BOUNDS;
	}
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
	return rt_sequence_unbroken(theirs) && rt_domain_of(theirs, &access->peer->qp->object) &&
	       !(theirs->blind_spots & (1U << RT_BLIND_DEVX | 1U << RT_BLIND_FOREIGN_KEYS));
}

static bool recorded_past(const struct access *access)
{
	const struct rt_qp *qp = access->peer->qp;

	return access->theirs->exited || access->theirs->signal || rt_happened(&qp->closed) ||
	       rt_happened(&qp->broken) ||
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
	if (elsewhere && covers(elsewhere, wr->remote_addr, 1))
		return (struct verdict){ .cause = RT_CAUSE_REMOTE_PD_MISMATCH, .mr = elsewhere };
	if (!recorded_past(access))
		return (struct verdict){ .cause = RT_CAUSE_RKEY_UNKNOWN,
					 .doubtful = true,
					 .unknown = !access->refused };
	return (struct verdict){ .cause = RT_CAUSE_RKEY_UNKNOWN };
}

/* A key can be reused, so every region that may have held it at the time gets a say. */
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

/* A device does not refuse a sound request to a live region of ordinary memory. */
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
}

static const char *mangling(const struct access *access, const struct rt_mr *mr)
{
	uint64_t address = access->request->wr.remote_addr;

	if (covers(mr, bswap_64(address), 1))
		return "byte-swapped, the address is inside the region: one side converts it with "
		       "htobe64 and the other does not";
	if (covers(mr, (mr->region.iova & ~(uint64_t)UINT32_MAX) | (uint32_t)address, 1))
		return "the address has the right low 32 bits: it passed through a 32-bit type";
	if (address < mr->region.length)
		return "the address looks like an offset, but remote_addr must be the peer's "
		       "virtual address";
	return NULL;
}

static void conclude_out_of_bounds(struct rt_finding *finding, const struct access *access,
				   const struct rt_mr *mr)
{
	const struct rt_ev_request *wr = &access->request->wr;
	uint64_t offset = wr->remote_addr - mr->region.iova;
	bool starts_inside = covers(mr, wr->remote_addr, 1);

	if (wr->remote_addr < mr->region.iova)
		rt_conclude(finding, RT_CAUSE_REMOTE_OUT_OF_BOUNDS, RT_CONFIRMED,
			    "the %s starts %s before the peer's memory region.",
			    rt_operation(wr->opcode), rt_counted(-offset, "byte").text);
	else
		rt_conclude(finding, RT_CAUSE_REMOTE_OUT_OF_BOUNDS, RT_CONFIRMED,
			    "the %s ends %s past the peer's memory region.",
			    rt_operation(wr->opcode),
			    rt_counted(offset + access->length - mr->region.length, "byte").text);
	if (starts_inside)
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
		rt_fix(finding, "add %s%s where the peer registers it, at %s.", flag.text,
		       wr->opcode == IBV_WR_RDMA_READ ? "" : " (with IBV_ACCESS_LOCAL_WRITE)",
		       rt_site_text(access->peer->engine, &verdict.mr->object.created.site).text);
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

static void state_domain(struct rt_finding *finding, const struct access *access, const char *what,
			 const struct rt_object *object)
{
	const struct rt_object *pd = rt_by_serial(access->theirs, object->owner);

	if (pd)
		rt_evidence(finding, "%s is in PD 0x%" PRIx64 " of %s, allocated at %s.", what,
			    pd->handle, rt_device_of(access->theirs, pd)->name.text,
			    rt_site_text(access->peer->engine, &pd->created.site).text);
}

static void state_covering_region(struct rt_finding *finding, const struct access *access)
{
	RT_EACH_NEWEST(const struct rt_mr, mr, access->theirs, RT_KIND_MR) {
		if (covers(mr, access->request->wr.remote_addr, 1) &&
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
	if (verdict.cause == RT_CAUSE_REMOTE_DEREGISTERED)
		rt_evidence(finding, "it went in %s at %s, %s after it was registered.",
			    rt_call_name(mr->object.destroyed.call).text,
			    rt_site_text(access->peer->engine, &mr->object.destroyed.site).text,
			    rt_seconds(mr->object.destroyed.time - mr->object.created.time).text);
	if (verdict.cause == RT_CAUSE_REMOTE_PD_MISMATCH) {
		state_domain(finding, access, "the region", &mr->object);
		state_domain(finding, access,
			     rt_format("its QP 0x%x", access->peer->qp->made.qp_num).text,
			     &access->peer->qp->object);
	}
	if (verdict.cause == RT_CAUSE_REMOTE_OUT_OF_BOUNDS &&
	    !covers(mr, access->request->wr.remote_addr, 1) && mangling(access, mr))
		rt_evidence(finding, "%s.", mangling(access, mr));
}

static void report(struct rt_failure *failure, struct access *access, struct verdict verdict)
{
	struct rt_finding *finding = &failure->finding;
	struct rt_request guilty = *access->request;

	access->request = &guilty;
	rt_blame_request(failure, &guilty);
	failure->region = verdict.mr;
	failure->region_engine = access->peer->engine;
	conclude(finding, access, verdict);
	rt_evidence(finding, "%s.", rt_request_text(failure->engine, &guilty).text);
	state_evidence(finding, access, verdict);
	if (verdict.doubtful || access->peer->ambiguous || !rt_sequence_unbroken(access->theirs))
		finding->confidence = RT_LIKELY;
	access->request = NULL;
}

/* The peer serves requests in order and stops at the first that it refuses. */
bool rt_check_remote_access(struct rt_failure *failure, const struct rt_peer *peer, bool refused)
{
	struct access access = { .peer = peer,
				 .theirs = &peer->engine->process,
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
						? ATOMIC_SIZE
						: wr->length;
			verdict =
				pass ? check_late_deregistration(&access) : check_request(&access);
			unchecked |= verdict.unknown;
			if (verdict.unknown || verdict.cause == RT_CAUSE_UNEXPLAINED)
				continue;
			/* Elimination holds only if every candidate was there to be eliminated. */
			verdict.doubtful |=
				unchecked ||
				(pass && failure->event.type == RT_EV_completion_error &&
				 failure->event.completion_error.unlisted);
			report(failure, &access, verdict);
			return true;
		}
	}
	return false;
}
