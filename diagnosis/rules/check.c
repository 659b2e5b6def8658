/* The mistakes that RDMATRACE_CHECK notices, though every call and request succeeds. */
#include "diagnosis/rules/list.h"

const struct rt_gone_pages *rt_gone_from(const struct rt_mr *mr, uint64_t address, uint64_t length)
{
	return RT_FIND(mr->gone, each,
		       each->pages.addr < address + length &&
			       address < each->pages.addr + each->pages.length);
}

void rt_state_gone_pages(struct rt_failure *failure, const struct rt_engine *owner,
			 const struct rt_mr *mr, const struct rt_gone_pages *gone)
{
	struct rt_finding *finding = &failure->finding;

	rt_evidence(finding, "the region was registered as %s.", rt_region_text(owner, mr).text);
	rt_evidence(finding, "%s at %s took %s at 0x%" PRIx64 " from it, %s later.",
		    gone->pages.call.text, rt_site_text(owner, &gone->site).text,
		    rt_counted(gone->pages.length, "byte").text, gone->pages.addr,
		    rt_seconds(gone->time - mr->object.created.time).text);
	rt_values(finding, RT_NUMBER("mr_addr", mr->region.iova),
		  RT_NUMBER("mr_length", mr->region.length),
		  RT_TEXT("gone_by", gone->pages.call.text),
		  RT_TEXT("gone_site", rt_site_text(owner, &gone->site).text));
	rt_cite_region(finding, owner, mr);
	rt_cite(finding, "where its pages went", owner, &gone->site);
	if (gone->pages.shared) {
		finding->severity = RT_WARNING;
		finding->confidence = RT_POSSIBLE;
		rt_candidate(finding,
			     "the memory is shared, and the same pages were mapped there again.");
	}
	rt_fix(finding,
	       "deregister a region before its memory is freed or unmapped, and register the "
	       "new memory. A cache of regions must hear of every such call.");
}

static bool state_stale(struct rt_failure *failure)
{
	const struct rt_ev_check *check = &failure->event.check;

	RT_EACH_NEWEST(const struct rt_mr, mr, &failure->engine->process, RT_KIND_MR) {
		const struct rt_gone_pages *gone = rt_gone_from(mr, check->amount, 1);

		if (mr->region.lkey != check->limit || !gone)
			continue;
		rt_conclude(
			&failure->finding, RT_CAUSE_STALE_REGION, RT_CONFIRMED,
			"the region with lkey 0x%x still has the pages that the program gave up, "
			"so "
			"the adapter uses those, and not the memory that is now at that address.",
			mr->region.lkey);
		rt_state_gone_pages(failure, failure->engine, mr, gone);
		return true;
	}
	return false;
}

static bool state_changed(struct rt_failure *failure)
{
	rt_conclude(
		&failure->finding, RT_CAUSE_BUFFER_REUSED, RT_LIKELY,
		"the buffer changed between the post and its completion, and the adapter may have "
		"sent the new bytes.");
	rt_fix(&failure->finding,
	       "leave a buffer alone until its request, or a later one on that QP, has completed. "
	       "Give each outstanding request its own, or post small ones with IBV_SEND_INLINE.");
	return true;
}

static bool state_overlap(struct rt_failure *failure)
{
	const struct rt_request *second = &failure->requests.item[failure->requests.count - 1];

	rt_conclude(
		&failure->finding, RT_CAUSE_OVERLAPPING_RECEIVES, RT_LIKELY,
		"two requests filled the same %s before the program had taken the first, so the "
		"first one's data was lost.",
		rt_counted(failure->event.check.amount, "byte").text);
	rt_evidence(&failure->finding, "the second is the %s.",
		    rt_request_text(failure->engine, second).text);
	rt_values(&failure->finding, RT_NUMBER("shared_bytes", failure->event.check.amount),
		  RT_NUMBER("other_wr_id", second->wr.wr_id));
	if (second->site.stack != failure->requests.item->site.stack)
		rt_cite(&failure->finding, "where the second was posted", failure->engine,
			&second->site);
	rt_fix(&failure->finding, "give each outstanding receive or read a buffer of its own.");
	return true;
}

static bool state_unsignaled(struct rt_failure *failure)
{
	const struct rt_ev_check *check = &failure->event.check;

	rt_conclude(
		&failure->finding, RT_CAUSE_NEVER_SIGNALED, RT_CONFIRMED,
		"%" PRIu64 " requests in a row were unsignaled, on a queue that holds %" PRIu64
		". Hardware frees a slot only at a completion, and would refuse this with ENOMEM.",
		check->amount, check->limit);
	rt_values(&failure->finding, RT_NUMBER("unsignaled", check->amount),
		  RT_NUMBER("max_send_wr", check->limit));
	rt_fix(&failure->finding,
	       "signal at least one request in every %" PRIu64 ", and poll for it.",
	       check->limit / 2 ?: 1);
	return true;
}

static bool state_small_cq(struct rt_failure *failure)
{
	const struct rt_ev_check *check = &failure->event.check;
	const struct rt_qp *qp = rt_failed_qp(failure);
	bool sends = failure->requests.item->wr.queue == RT_QUEUE_SEND;
	const struct rt_cq *cq =
		qp ? rt_by_serial(&failure->engine->process, sends ? qp->send_cq : qp->recv_cq)
		   : NULL;

	if (!cq)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_CQ_TOO_SMALL, RT_CONFIRMED,
		    "%" PRIu64 " completions are due on a CQ that holds %" PRIu64
		    ". It overruns if they come before the program polls.",
		    check->amount, check->limit);
	rt_evidence(&failure->finding, "the CQ was made at %s.",
		    rt_made_at(failure->engine, &cq->object));
	rt_cite(&failure->finding, "where the CQ was made", failure->engine,
		&cq->object.created.site);
	rt_values(&failure->finding, RT_NUMBER("due", check->amount),
		  RT_NUMBER("cqe", check->limit));
	rt_fix(&failure->finding, "make the CQ as large as the depths of all its queues together.");
	return true;
}

bool rt_rule_check(struct rt_failure *failure)
{
	static const struct {
		rt_rule *state;
		const char *summary;
		enum rt_severity severity, unless_certain;
	} kinds[] = {
		[RT_CHECK_BAD_BUFFER] = { rt_rule_bad_buffer_at_post,
					  "was posted with a bad buffer", RT_ERROR, RT_ERROR },
		[RT_CHECK_STALE] = { state_stale, "uses a stale memory region", RT_ERROR,
				     RT_ERROR },
		[RT_CHECK_CHANGED] = { state_changed, "had its source changed under way", RT_ERROR,
				       RT_INFO },
		[RT_CHECK_OVERLAP] = { state_overlap, "was overwritten by another", RT_ERROR,
				       RT_INFO },
		[RT_CHECK_UNSIGNALED] = { state_unsignaled,
					  "would not fit in a real adapter's queue", RT_WARNING,
					  RT_WARNING },
		[RT_CHECK_CQ_SIZE] = { state_small_cq, "may overrun its CQ", RT_WARNING,
				       RT_WARNING },
	};
	const struct rt_ev_check *check = &failure->event.check;
	const struct rt_request *request = failure->requests.item;
	struct rt_finding *finding = &failure->finding;

	if ((uint32_t)check->kind >= RT_COUNT(kinds) || !failure->requests.count)
		return false;
	finding->severity =
		check->certain ? kinds[check->kind].severity : kinds[check->kind].unless_certain;
	if (!kinds[check->kind].state(failure))
		return false;
	rt_set_text(&finding->summary, "%s %s", rt_operation(request->wr.opcode),
		    kinds[check->kind].summary);
	rt_locate(failure, "posted", &request->site);
	rt_evidence(finding, "the request is the %s.",
		    rt_request_text(failure->engine, request).text);
	rt_request_values(finding, &request->wr);
	if (finding->severity == RT_INFO)
		rt_candidate(finding,
			     "the program means this. Its peer's trace, with --check, can tell.");
	return true;
}
