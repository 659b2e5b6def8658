/* A failed request's own buffers, checked against this process's memory regions. */
#include <string.h>

#include "diagnosis/rules/rules.h"

#define GRH_BYTES 40
#define UNSEEN_KEYS (1U << RT_BLIND_FOREIGN_KEYS | 1U << RT_BLIND_DEVX)

struct buffer {
	struct rt_failure *failure;
	const struct rt_process *process;
	const struct rt_qp *qp;
	const struct rt_request *request;
	uint64_t addr, length;
	uint32_t lkey;
};

bool rt_is_telling_flush(const struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_id *id = rt_failed_id(failure);
	const struct rt_ev_device *device = rt_device_of(process, qp ? &qp->object : NULL);

	return rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR) && qp && rt_is_soft_roce(device) &&
	       failure->event.completion_error.queue == RT_QUEUE_SEND &&
	       !rt_happened(&qp->closed) && !(id && id->disconnected) &&
	       (!rt_first_error_on(failure->engine, failure->qp) ||
		rt_first_error_on(failure->engine, failure->qp)->secondary);
}

const rt_requests *rt_suspects(const struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;

	return process->last_seq == failure->event.seq && rt_is_telling_flush(failure)
		       ? &process->listed
		       : &failure->requests;
}

static bool covers(const struct rt_mr *mr, const struct buffer *buffer)
{
	const struct rt_ev_reg_mr *region = &mr->region;

	return region->kind == RT_MR_NULL || region->kind == RT_MR_IMPORTED ||
	       (buffer->addr >= region->iova && buffer->length <= region->length &&
		buffer->addr - region->iova <= region->length - buffer->length);
}

static bool on_same_device(const struct buffer *buffer, const struct rt_mr *mr)
{
	return !strcmp(rt_device_of(buffer->process, &mr->object)->name.text,
		       rt_device_of(buffer->process, &buffer->qp->object)->name.text);
}

/* Keys are reused, so a region that holds the buffer beats one that only has the key. */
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
			    rt_domain_of(buffer->process, &buffer->qp->object))
			continue;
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
	bool forgetful =
		process->history_limit && process->destroyed_count >= process->history_limit;

	/* Regions can also come from a parent process, or from whoever shares the PD. */
	if (process->blind_spots & UNSEEN_KEYS || !rt_sequence_unbroken(process) ||
	    !rt_domain_of(process, &buffer->qp->object))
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

	rt_conclude(
		&buffer->failure->finding, RT_CAUSE_LOCAL_OUT_OF_BOUNDS, RT_CONFIRMED,
		"the local buffer %s %s %s its memory region.", before ? "begins" : "ends",
		rt_counted(before ? region->iova - buffer->addr
				  : buffer->addr + buffer->length - region->iova - region->length,
			   "byte")
			.text,
		before ? "before" : "past");
	suggest_region(buffer,
		       "register the whole buffer, or correct the SGE's address and length.");
}

static bool breaks_region(const struct buffer *buffer, const struct rt_mr *mr)
{
	uint64_t own = rt_domain_of(buffer->process, &buffer->qp->object),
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
			    buffer->lkey, mr->region.pd, buffer->qp->made.pd);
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
	if (mr)
		rt_evidence(&failure->finding, "that key was registered as %s.",
			    rt_region_text(failure->engine, mr).text);
	failure->region = mr;
	failure->region_engine = failure->engine;
	return true;
}

static bool has_bad_buffer(struct rt_failure *failure, const struct rt_qp *qp,
			   const struct rt_request *request)
{
	const struct rt_ev_request *wr = &request->wr;
	struct buffer buffer = {
		failure, &failure->engine->process, qp, request, wr->addr, wr->length, wr->lkey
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
			return true;
		}
	}
	return false;
}

static bool is_receive(const struct rt_failure *failure)
{
	return failure->event.type == RT_EV_completion_error &&
	       (failure->event.completion_error.queue == RT_QUEUE_RECV ||
		failure->event.completion_error.queue == RT_QUEUE_SRQ);
}

static bool receive_failed(const struct rt_failure *failure)
{
	return is_receive(failure) && (rt_completed_with(failure, IBV_WC_LOC_LEN_ERR) ||
				       rt_completed_with(failure, IBV_WC_LOC_QP_OP_ERR));
}

bool rt_rule_local_buffer(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	bool refused = rt_completed_with(failure, IBV_WC_LOC_PROT_ERR) ||
		       rt_completed_with(failure, IBV_WC_LOC_ACCESS_ERR) ||
		       rt_completed_with(failure, IBV_WC_LOC_QP_OP_ERR) ||
		       /* siw's word for any receive that it cannot place */
		       (is_receive(failure) && rt_completed_with(failure, IBV_WC_GENERAL_ERR)) ||
		       rt_is_telling_flush(failure);

	if (!qp || !refused)
		return false;
	RT_EACH_ITEM(request, *rt_suspects(failure)) {
		if (!has_bad_buffer(failure, qp, request))
			continue;
		rt_blame_request(failure, request);
		rt_state_requests(failure);
		if (rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR))
			rt_evidence(&failure->finding, "Soft-RoCE reports this as a flush; "
						       "hardware gives IBV_WC_LOC_PROT_ERR.");
		return true;
	}
	return false;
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
	mr = region_with_key(&(struct buffer){ failure, process, rt_failed_qp(failure), request,
					       request->wr.addr, 1, request->wr.lkey });
	mapping = rt_gpu_mapping(&process->host, request->wr.addr);
	if (!mr || (!mapping && mr->region.kind != RT_MR_DMABUF))
		return false;
	rt_conclude(finding, RT_CAUSE_DEVICE_PATH, RT_LIKELY,
		    "the key and range are right, but the adapter could not reach the GPU's memory "
		    "over PCIe.");
	rt_state_requests(failure);
	rt_evidence(finding, "the memory is %s.",
		    mapping ? rt_mapping_text(mapping).text : "a dma-buf");
	rt_fix(finding, "turn off PCIe ACS on the bridges between the two (`lspci -vvv | grep "
			"ACSCtl`), and boot with the IOMMU off or in passthrough mode (iommu=pt).");
	return true;
}

/* The receiver never learns the message's length; the sender's trace has it. */
bool rt_rule_receive_too_small(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;
	bool sure = rt_completed_with(failure, IBV_WC_LOC_LEN_ERR);

	if (!qp || !receive_failed(failure) || !failure->requests.count ||
	    (!sure && !rt_is_soft_roce(rt_device_of(&failure->engine->process, &qp->object))))
		return false;
	rt_conclude(finding, RT_CAUSE_RECV_TOO_SMALL, RT_LIKELY,
		    "a message arrived that is longer than this receive of %s.",
		    rt_counted(failure->requests.item->wr.length, "byte").text);
	rt_state_requests(failure);
	if (qp->made.qp_type == IBV_QPT_UD)
		rt_evidence(finding, "a UD receive also needs %d bytes for the header.", GRH_BYTES);
	rt_fix(finding, "post receives as long as the longest message that the peer sends.");
	return true;
}
