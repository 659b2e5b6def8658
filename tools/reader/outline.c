#include "tools/reader/outline.h"

#include "diagnosis/job/join.h"

static uint64_t mix_all(uint64_t hash, const uint64_t *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		hash = rt_mix(hash, values[i]);
	return hash;
}

#define MIX(hash, ...)                             \
	mix_all(hash, (uint64_t[]){ __VA_ARGS__ }, \
		sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))

/* A hash of every attribute in the event table, except those unique to one connection. */
static uint64_t attributes_of(const struct rt_qp *qp)
{
	struct rt_event event = { .modify_qp = qp->attr };
	struct rt_ev_modify_qp *attr = &event.modify_qp;
	uint64_t hash = 0;

	attr->qp_num = attr->dest_qp_num = attr->dlid = attr->sq_psn = attr->rq_psn = 0;
	for (const struct rt_field *field = rt_payload_fields(RT_EV_ibv_modify_qp); field->name;
	     field++)
		if (field->kind != RT_FIELD_NAME && field->kind != RT_FIELD_HEX64)
			hash = rt_mix(hash, rt_field_number(&event, field));
	return hash;
}

static uint64_t kind_of(const struct rt_process *process, const struct rt_qp *qp,
			const struct rt_id *id)
{
	const struct rt_ev_device *device = rt_device_of(process, &qp->object);
	const struct rt_ev_gid *gid = rt_source_gid(process, qp);
	const struct rt_ev_qp_snapshot *counts = &qp->snapshot;
	uint64_t kind = attributes_of(qp);

	kind = MIX(kind, qp->made.qp_type, !qp->srq, device->vendor_id,
		   rt_mix_text(0, gid ? gid->gid_type.text : ""));
	kind = MIX(kind, qp->closed.call, qp->broken.call, qp->object.destroyed.call);
	kind = MIX(kind, counts->opcodes, counts->exact, !counts->flushed, !counts->recv_posted,
		   !counts->recv_completed, counts->send_signaled > counts->send_completed,
		   !counts->last_unsignaled, g_bit_storage(counts->largest_recv),
		   qp->longest_send.count ? g_bit_storage(qp->longest_send.item->wr.length) : 0);
	return id ? MIX(kind, id->params.initiator_depth, id->params.responder_resources,
			id->negotiated.initiator_depth, id->negotiated.responder_resources)
		  : kind;
}

/* A disconnection is routine, except where it can be the only sign of a refused request. */
static bool broke(const struct rt_process *process, const struct rt_qp *qp)
{
	return rt_happened(&qp->broken) &&
	       (qp->broken.call != RT_EV_rdma_get_cm_event ||
		(rt_adapter_for(process, &qp->object)->errors_end_connection &&
		 qp->snapshot.send_posted));
}

static struct rt_qp_outline outline_qp(const struct rt_process *process, const struct rt_qp *qp,
				       GHashTable *failed)
{
	const struct rt_id *id = rt_by_serial(process, qp->id);
	struct rt_path path = rt_path_of(&qp->attr);
	uint64_t own = 0, other = 0;
	struct rt_qp_outline outline = {
		.kind = kind_of(process, qp, id),
		.sq_psn = qp->attr.sq_psn & RT_PSN_MASK,
		.rq_psn = qp->attr.rq_psn & RT_PSN_MASK,
		.had_failure = broke(process, qp) ||
			       g_hash_table_contains(failed, &qp->object.serial) ||
			       (id && g_hash_table_contains(failed, &qp->id)),
		.shared = qp->made.qp_type != IBV_QPT_RC && qp->made.qp_type != IBV_QPT_UC,
	};

	if (rt_has_destination(qp)) {
		outline.source = (uint32_t)(own = rt_source_key(process, qp));
		outline.destination = (uint32_t)(other = rt_destination_key(process, qp, &path));
		own = rt_mix(own, qp->made.qp_num);
		other = rt_mix(other, qp->attr.dest_qp_num);
	}
	if (id && (id->passive || rt_happened(&id->asked))) {
		own = rt_endpoint_key(&id->src);
		other = rt_endpoint_key(&id->dst);
	}
	outline.key = own || other ? rt_mix(MIN(own, other), MAX(own, other)) : 0;
	outline.side = own < other;
	return outline;
}

static void note_failures(struct rt_outline *outline, const struct rt_engine *engine,
			  GHashTable *failed)
{
	const struct rt_failure *worst = NULL;

	RT_EACH_FAILURE(failure, engine) {
		if (failure->finding.severity == RT_INFO)
			continue;
		g_hash_table_add(failed, &failure->qp);
		g_hash_table_add(failed, &failure->id);
		if (!worst || failure->finding.severity > worst->finding.severity)
			worst = failure;
	}
	if (worst) {
		outline->symptoms = MIX(outline->symptoms, worst->finding.id,
					worst->finding.severity, worst->event.type);
		outline->ended_at = worst->event.time + engine->process.wall_offset;
	}
}

GBytes *rt_outline(const struct rt_engine *engine)
{
	g_autoptr(GHashTable) failed = g_hash_table_new(g_int64_hash, g_int64_equal);
	const struct rt_process *process = &engine->process;
	struct rt_outline *outline;
	size_t size = sizeof(*outline);

	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP)
		size += sizeof(outline->qps[0]);
	outline = g_malloc0(size);
	outline->kernel = rt_kernel_key(process);
	outline->launch = process->start.launch;
	outline->pid = process->pid;
	outline->ended_at = process->last_time + process->wall_offset;
	if (!process->exited || process->exit_status || process->stalled_ms || process->waits.count)
		outline->symptoms =
			MIX(0, process->exited, process->exit_status, !process->stalled_ms,
			    !process->waits.count, !rt_last_wait(process));
	note_failures(outline, engine, failed);
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP)
		outline->qps[outline->qp_count++] = outline_qp(process, qp, failed);
	return g_bytes_new_take(outline, size);
}
