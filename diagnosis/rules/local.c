/* A failed request's own buffers, checked against this process's memory regions. */
#include "diagnosis/rules/list.h"

#define UNSEEN_KEYS (1U << RT_BLIND_FOREIGN_KEYS | 1U << RT_BLIND_DEVX)

struct buffer {
	struct rt_failure *failure;
	const struct rt_process *process;
	const struct rt_object *queue; /* a QP or an SRQ */
	const struct rt_request *request;
	uint64_t addr, length;
	uint32_t lkey;
};

bool rt_flush_may_be_refusal(const struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_id *id = rt_failed_id(failure);

	return rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR) && qp &&
	       rt_failed_adapter(failure)->flushes_refused_requests &&
	       failure->event.completion_error.queue == RT_QUEUE_SEND &&
	       !rt_happened(&qp->closed) && !(id && id->disconnected) &&
	       (!rt_first_error_on(failure->engine, failure->qp) ||
		rt_first_error_on(failure->engine, failure->qp)->secondary);
}

const rt_requests *rt_suspects(const struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;

	return process->last_seq == failure->event.seq && rt_flush_may_be_refusal(failure)
		       ? &process->listed
		       : &failure->requests;
}

static bool covers(const struct rt_mr *mr, const struct buffer *buffer)
{
	return mr->region.kind == RT_MR_NULL || mr->region.kind == RT_MR_IMPORTED ||
	       rt_covers(mr, buffer->addr, buffer->length);
}

static bool on_same_device(const struct buffer *buffer, const struct rt_mr *mr)
{
	return !strcmp(rt_device_name(buffer->process, mr),
		       rt_device_of(buffer->process, buffer->queue)->name.text);
}

/*
 * Keys are reused, so several regions can have had this one. Prefer a region that holds the buffer,
 * then one on the same device, then a live one. Being alive is not enough by itself.
 */
static const struct rt_mr *region_with_key(const struct buffer *buffer)
{
	const struct rt_mr *found = NULL;
	int best = 0;

	RT_EACH_NEWEST(const struct rt_mr, mr, buffer->process, RT_KIND_MR) {
		int score;

		if (mr->region.lkey != buffer->lkey)
			continue;
		score = 4 * covers(mr, buffer) + 2 * on_same_device(buffer, mr) +
			rt_alive(&mr->object);
		if (score > best && score > 1) {
			best = score;
			found = mr;
		}
	}
	return found;
}

static void suggest_region(const struct buffer *buffer, const char *otherwise)
{
	RT_EACH_NEWEST(const struct rt_mr, mr, buffer->process, RT_KIND_MR) {
		if (!rt_alive(&mr->object) || mr->region.kind != RT_MR_MEMORY ||
		    !covers(mr, buffer) ||
		    rt_domain_of(buffer->process, &mr->object) !=
			    rt_domain_of(buffer->process, buffer->queue))
			continue;
		rt_values(&buffer->failure->finding, RT_NUMBER("usable_lkey", mr->region.lkey));
		rt_fix(&buffer->failure->finding,
		       "use lkey 0x%x, whose region holds the buffer: %s.", mr->region.lkey,
		       rt_region_text(buffer->failure->engine, mr).text);
		return;
	}
	rt_fix(&buffer->failure->finding, "%s", otherwise);
}

static bool state_unknown_key(const struct buffer *buffer)
{
	const struct rt_process *process = buffer->process;
	/* The model may have forgotten a region that was deregistered long ago. */
	bool forgetful = process->forgot_objects;

	/* Regions can also come from a parent process, or from whoever shares the PD. */
	if (process->blind_spots & UNSEEN_KEYS || !rt_sequence_unbroken(process) ||
	    !rt_domain_of(process, buffer->queue))
		return false;
	rt_conclude(&buffer->failure->finding, RT_CAUSE_LKEY_UNKNOWN,
		    forgetful ? RT_LIKELY : RT_CONFIRMED,
		    "lkey 0x%x belongs to no memory region of this process.", buffer->lkey);
	if (forgetful)
		rt_alternative(&buffer->failure->finding, RT_CAUSE_LOCAL_DEREGISTERED);
	suggest_region(buffer, "register the buffer with ibv_reg_mr, and use that region's lkey.");
	return true;
}

static void state_out_of_bounds(const struct buffer *buffer, const struct rt_ev_reg_mr *region)
{
	bool before = buffer->addr < region->iova;
	uint64_t bytes = before ? region->iova - buffer->addr
				: buffer->addr + buffer->length - region->iova - region->length;

	rt_conclude(&buffer->failure->finding, RT_CAUSE_LOCAL_OUT_OF_BOUNDS, RT_CONFIRMED,
		    "the local buffer %s %s %s its memory region.", before ? "begins" : "ends",
		    rt_counted(bytes, "byte").text, before ? "before" : "past");
	rt_values(&buffer->failure->finding,
		  RT_NUMBER(before ? "bytes_before" : "bytes_past", bytes));
	suggest_region(buffer,
		       "register the whole buffer, or correct the SGE's address and length.");
}

static bool breaks_region(const struct buffer *buffer, const struct rt_mr *mr)
{
	uint64_t own = rt_domain_of(buffer->process, buffer->queue),
		 theirs = rt_domain_of(buffer->process, &mr->object);
	const struct rt_ev_request *wr = &buffer->request->wr;
	struct rt_failure *failure = buffer->failure;
	struct rt_finding *finding = &failure->finding;

	if (!rt_alive(&mr->object)) {
		/* A request that is known to be older may have been flushed for another reason. */
		bool older = buffer->request->not_after < mr->object.destroyed.time;

		rt_conclude(finding, RT_CAUSE_LOCAL_DEREGISTERED,
			    older && rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR) ? RT_LIKELY
										     : RT_CONFIRMED,
			    "the region with lkey 0x%x had been deregistered %s earlier, at %s.",
			    buffer->lkey,
			    rt_seconds(failure->event.time - mr->object.destroyed.time).text,
			    rt_site_text(failure->engine, &mr->object.destroyed.site).text);
		suggest_region(buffer, "keep the region until its requests have completed.");
	} else if (own && theirs && own != theirs && wr->queue != RT_QUEUE_SRQ) {
		rt_conclude(finding, RT_CAUSE_LOCAL_PD_MISMATCH, RT_CONFIRMED,
			    "lkey 0x%x belongs to PD 0x%" PRIx64 ", and the QP to PD 0x%" PRIx64
			    ".",
			    buffer->lkey, mr->region.pd,
			    ((const struct rt_qp *)buffer->queue)->made.pd);
		rt_cite(finding, "where the QP was made", failure->engine,
			&buffer->queue->created.site);
		rt_values(finding, RT_NUMBER("mr_pd", mr->region.pd),
			  RT_NUMBER("qp_pd", ((const struct rt_qp *)buffer->queue)->made.pd));
		suggest_region(buffer,
			       "register the buffer in the QP's protection domain (qp->pd).");
	} else if (!covers(mr, buffer)) {
		state_out_of_bounds(buffer, &mr->region);
	} else if ((wr->queue != RT_QUEUE_SEND || rt_is_read(wr)) &&
		   !(mr->region.access & IBV_ACCESS_LOCAL_WRITE) && mr->region.kind != RT_MR_NULL &&
		   mr->region.kind != RT_MR_IMPORTED) {
		rt_conclude(finding, RT_CAUSE_NO_WRITE_ACCESS, RT_CONFIRMED,
			    "the %s writes into a region that lacks IBV_ACCESS_LOCAL_WRITE.",
			    rt_operation(wr->opcode));
		rt_fix(finding, "register it with IBV_ACCESS_LOCAL_WRITE.");
	} else {
		return false;
	}
	return true;
}

static bool is_bad(const struct buffer *buffer)
{
	struct rt_failure *failure = buffer->failure;
	const struct rt_mr *mr = region_with_key(buffer);

	if (!buffer->length || !(mr ? breaks_region(buffer, mr) : state_unknown_key(buffer)))
		return false;
	rt_evidence(&failure->finding, "the buffer is %s at 0x%" PRIx64 ", with lkey 0x%x.",
		    rt_counted(buffer->length, "byte").text, buffer->addr, buffer->lkey);
	if (mr) {
		rt_evidence(&failure->finding, "that key was registered as %s.",
			    rt_region_text(failure->engine, mr).text);
		rt_cite_region(&failure->finding, failure->engine, mr);
		rt_values(&failure->finding, RT_NUMBER("mr_addr", mr->region.iova),
			  RT_NUMBER("mr_length", mr->region.length),
			  RT_NUMBER("mr_access", mr->region.access));
	}
	failure->region = mr;
	if (mr)
		((struct rt_mr *)mr)->cited = true;
	failure->region_engine = failure->engine;
	return true;
}

static bool has_bad_buffer(struct rt_failure *failure, const struct rt_object *queue,
			   const struct rt_request *request)
{
	const struct rt_ev_request *wr = &request->wr;
	struct buffer buffer = {
		failure, &failure->engine->process, queue, request, wr->addr, wr->length, wr->lkey
	};

	/* Inline data is copied by the CPU, so its key is never looked at. */
	if ((wr->send_flags & IBV_SEND_INLINE && !rt_is_read(wr)) || wr->opcode == IBV_WR_BIND_MW ||
	    wr->opcode == IBV_WR_LOCAL_INV)
		return false;
	if (wr->num_sge == 1)
		return is_bad(&buffer);
	for (size_t i = 0; i < request->sge_count; i++) {
		buffer.addr = request->sges[i].addr;
		buffer.length = request->sges[i].length;
		buffer.lkey = request->sges[i].lkey;
		if (is_bad(&buffer)) {
			rt_evidence(&failure->finding, "the buffer is sg_list[%zu] of %u.", i,
				    wr->num_sge);
			rt_values(&failure->finding, RT_NUMBER("sge_index", i),
				  RT_NUMBER("sge_addr", buffer.addr),
				  RT_NUMBER("sge_length", buffer.length),
				  RT_NUMBER("sge_lkey", buffer.lkey));
			return true;
		}
	}
	return false;
}

bool rt_rule_local_buffer(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	bool refused =
		rt_completed_with(failure, IBV_WC_LOC_PROT_ERR) ||
		rt_completed_with(failure, IBV_WC_LOC_ACCESS_ERR) ||
		rt_completed_with(failure, IBV_WC_LOC_QP_OP_ERR) ||
		/* siw gives this for any receive that it cannot fill. */
		(rt_is_on_receive(failure) && rt_completed_with(failure, IBV_WC_GENERAL_ERR)) ||
		rt_flush_may_be_refusal(failure);

	if (!qp || !refused)
		return false;
	RT_EACH_ITEM(request, *rt_suspects(failure)) {
		if (!has_bad_buffer(failure, &qp->object, request))
			continue;
		rt_blame_request(failure, request);
		rt_state_requests(failure);
		if (rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR))
			rt_evidence(
				&failure->finding,
				"%s reports this as a flush; hardware gives IBV_WC_LOC_PROT_ERR.",
				rt_failed_adapter(failure)->name);
		return true;
	}
	return false;
}

bool rt_rule_bad_buffer_at_post(struct rt_failure *failure)
{
	const struct rt_object *queue =
		rt_find_any(&failure->engine->process, failure->event.subject);

	return queue &&
	       (queue->kind == RT_KIND_QP || failure->requests.item->wr.queue == RT_QUEUE_SRQ) &&
	       has_bad_buffer(failure, queue, failure->requests.item);
}

bool rt_rule_device_path(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_request *request = failure->requests.count ? failure->requests.item : NULL;
	struct rt_finding *finding = &failure->finding;
	const struct rt_ev_mapping *mapping;
	const struct rt_mr *mr;

	if (!rt_completed_with(failure, IBV_WC_LOC_PROT_ERR) || !request || !rt_failed_qp(failure))
		return false;
	mr = region_with_key(&(struct buffer){ failure, process, &rt_failed_qp(failure)->object,
					       request, request->wr.addr, 1, request->wr.lkey });
	mapping = rt_gpu_mapping(&process->host, request->wr.addr);
	if (!mr || (!mapping && mr->region.kind != RT_MR_DMABUF))
		return false;
	rt_conclude(finding, RT_CAUSE_DEVICE_PATH, RT_LIKELY,
		    "the key and range are right, but the adapter could not reach the GPU's memory "
		    "over PCIe.");
	rt_state_requests(failure);
	rt_evidence(finding, "the memory is %s.",
		    mapping ? rt_mapping_text(mapping).text : "a dma-buf");
	if (mapping)
		rt_values(finding, RT_NUMBER("mapping_start", mapping->start));
	rt_fix(finding, "turn off PCIe ACS on the bridges between the two (`lspci -vvv | grep "
			"ACSCtl`), and boot with the IOMMU off or in passthrough mode (iommu=pt).");
	return true;
}

/* The receiver never learns the message's length; the sender's trace has it. */
bool rt_rule_receive_too_small(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;
	bool too_long = rt_completed_with(failure, IBV_WC_LOC_LEN_ERR) ||
			(rt_completed_with(failure, IBV_WC_LOC_QP_OP_ERR) &&
			 rt_failed_adapter(failure)->short_receive_is_qp_op_error);

	if (!qp || !rt_is_on_receive(failure) || !too_long || !failure->requests.count)
		return false;
	rt_conclude(finding, RT_CAUSE_RECV_TOO_SMALL, RT_LIKELY,
		    "a message arrived that is longer than this receive of %s.",
		    rt_counted(failure->requests.item->wr.length, "byte").text);
	rt_state_requests(failure);
	if (qp->made.qp_type == IBV_QPT_UD)
		rt_evidence(finding, "a UD receive also needs %d bytes for the header.",
			    RT_GRH_BYTES);
	rt_fix(finding, "post receives as long as the longest message that the peer sends.");
	return true;
}
