#include "diagnosis/engine/words.h"
#include "tracepoints/address.h"

#include <string.h>

const char *rt_operation(int opcode)
{
	static const struct rt_constant operations[] = {
		{ "RDMA write", IBV_WR_RDMA_WRITE },
		{ "RDMA write with immediate", IBV_WR_RDMA_WRITE_WITH_IMM },
		{ "send", IBV_WR_SEND },
		{ "send with immediate", IBV_WR_SEND_WITH_IMM },
		{ "RDMA read", IBV_WR_RDMA_READ },
		{ "atomic compare-and-swap", IBV_WR_ATOMIC_CMP_AND_SWP },
		{ "atomic fetch-and-add", IBV_WR_ATOMIC_FETCH_AND_ADD },
		{ "local invalidate", IBV_WR_LOCAL_INV },
		{ "window bind", IBV_WR_BIND_MW },
		{ "send with invalidate", IBV_WR_SEND_WITH_INV },
		{ "flush", RT_WR_FLUSH },
		{ "atomic write", RT_WR_ATOMIC_WRITE },
		{ "receive", RT_WR_RECV },
		{ 0 },
	};

	return rt_constant_name(operations, opcode) ?: "request";
}

struct rt_text rt_who(const struct rt_process *process)
{
	const char *host = process->start.host.text[0] ? process->start.host.text : "unknown";

	if (process->start.rank >= 0)
		return rt_format("rank %d (host %s, pid %u)", process->start.rank, host,
				 process->pid);
	return rt_format("pid %u on host %s", process->pid, host);
}

struct rt_text rt_request_text(const struct rt_engine *engine, const struct rt_request *request)
{
	const struct rt_ev_request *wr = &request->wr;
	struct rt_text out = rt_format("%s of %s", rt_operation(wr->opcode),
				       rt_counted(wr->length, "byte").text);
	bool unsignaled = wr->queue == RT_QUEUE_SEND && !(wr->send_flags & IBV_SEND_SIGNALED);

	if (rt_remote_access_needed(wr))
		rt_extend(&out, " %s 0x%" PRIx64 " with rkey 0x%x",
			  wr->opcode == IBV_WR_RDMA_READ ? "from" : "to", wr->remote_addr,
			  wr->rkey);
	if (!request->site.caller) /* it was read from the queue's memory, which has no wr_id */
		rt_extend(&out, " (%s%s), posted without verbs", RT_NAME_OF(wr_opcode, wr->opcode),
			  unsignaled ? ", unsignaled" : "");
	else
		rt_extend(&out, " (%s, wr_id %" PRIu64 "%s), posted at %s",
			  RT_NAME_OF(wr_opcode, wr->opcode), wr->wr_id,
			  unsignaled ? ", unsignaled" : "",
			  rt_site_text(engine, &request->site).text);
	return out;
}

void rt_request_values(struct rt_finding *finding, const struct rt_ev_request *wr)
{
	rt_values(finding, RT_CONSTANT("opcode", wr_opcode, wr->opcode),
		  RT_NUMBER("wr_id", wr->wr_id), RT_NUMBER("num_sge", wr->num_sge),
		  RT_NUMBER("length", wr->length));
	if (wr->num_sge)
		rt_values(finding, RT_NUMBER("addr", wr->addr), RT_NUMBER("lkey", wr->lkey));
	if (wr->queue == RT_QUEUE_SEND)
		rt_values(finding, RT_NUMBER("send_flags", wr->send_flags));
	if (rt_remote_access_needed(wr))
		rt_values(finding, RT_NUMBER("remote_addr", wr->remote_addr),
			  RT_NUMBER("rkey", wr->rkey));
}

struct rt_text rt_path_text(const struct rt_path *path)
{
	return path->is_global ? rt_format("%s", rt_address_plain(&path->dgid).text)
			       : rt_format("LID %u", path->dlid);
}

struct rt_text rt_region_text(const struct rt_engine *engine, const struct rt_mr *mr)
{
	return rt_format("%s at 0x%" PRIx64 ", at %s", rt_counted(mr->region.length, "byte").text,
			 mr->region.iova, rt_made_at(engine, &mr->object));
}
