/* The timeline's findings, and its arrows between the ends of each connection. */
#include "tools/commands/export/export.h"
#include "tools/render/report.h"

struct point {
	struct rt_track track;
	int64_t time;
};

/* On the QP's track, or else on the thread's. */
static struct point point_of(const struct rt_export *export, struct rt_end end, uint32_t tid,
			     int64_t time)
{
	uint32_t qp_track = GPOINTER_TO_UINT(g_hash_table_lookup(export->qp_tracks, end.qp));

	return (struct point){ { rt_traced_process_of(&export->reader, end.engine),
				 qp_track ?: tid ?: end.engine->process.pid },
			       rt_job_time(&export->reader, end.engine, time) };
}

static struct point point_of_failure(const struct rt_export *export,
				     const struct rt_failure *failure)
{
	return point_of(export, rt_end_of_failure(failure), rt_thread_of(&failure->event),
			failure->event.time);
}

static bool is_shown(const struct rt_export *export, struct point point)
{
	return point.track.process->selected && rt_timeline_wants(export, point.time, point.time);
}

/* An arrow must run forwards in time between two slices, so each end gets one of 1 ns. */
static void write_arrow(struct rt_export *export, const char *category, const char *name,
			struct point from, struct point to)
{
	const struct point ends[] = { from.time <= to.time ? from : to,
				      from.time <= to.time ? to : from };

	if (!is_shown(export, from) || !is_shown(export, to))
		return;
	export->last_id++;
	for (int i = 0; i < 2; i++) {
		int64_t time = ends[i].time + 1 + i;
		json_object *flow =
			rt_timeline_entry(i ? "f" : "s", category, name, ends[i].track, time);

		rt_timeline_write(export,
				  rt_timeline_slice(category, name, ends[i].track, time, time + 1),
				  NULL);
		RT_SET_NUMBER(flow, "id", export->last_id);
		if (i)
			RT_SET_TEXT(flow, "bp", "e");
		rt_timeline_write(export, flow, NULL);
	}
}

static void write_hops(struct rt_export *export, struct rt_end from)
{
	struct rt_end to = rt_other_end(export->reader.job, from);
	struct rt_hop hops[RT_MOST_HOPS];
	size_t count = to.engine ? rt_list_hops(from, to, hops) : 0;

	for (size_t i = 0; i < count; i++) {
		struct point sent = point_of(export, from, 0, hops[i].sent->time);
		struct point received = point_of(export, to, 0, hops[i].received->time);

		/* Corrected clocks still differ a little, which must not reverse the arrow. */
		sent.time = MIN(sent.time, received.time);
		write_arrow(export, "connection", hops[i].what, sent, received);
	}
}

void rt_export_arrows(struct rt_export *export)
{
	RT_EACH_ITEM(process, export->reader.processes) {
		const struct rt_engine *engine = process->engine;

		if (!process->selected)
			continue;
		RT_EACH_OBJECT(const struct rt_qp, qp, &engine->process, RT_KIND_QP)
			write_hops(export, rt_end_of_qp(engine, qp));
		RT_EACH_OBJECT(const struct rt_id, id, &engine->process, RT_KIND_ID)
			if (!id->qp)
				write_hops(export, (struct rt_end){ engine, NULL, id });
	}
}

static void mark(struct rt_export *export, const struct rt_failure *failure, const char *category,
		 struct point point)
{
	const struct rt_failure *root = rt_root_of(failure);
	struct rt_text name = rt_format(
		"%s: %s",
		failure == root ? rt_constant_name(rt_severity_names, failure->finding.severity)
				: "consequence",
		rt_causes[root->finding.id].id);

	rt_timeline_write(export, rt_timeline_instant(category, name.text, point.track, point.time),
			  rt_json_finding(&failure->finding, failure, export->reader.origin));
}

/* The root causes are repeated on a track of their own, so that nobody has to search. */
static void mark_root_causes(struct rt_export *export)
{
	const struct rt_job *job = export->reader.job;
	const struct rt_track track = { NULL, 1 };
	bool named = false;

	for (size_t i = 0; i < job->findings.count; i++) {
		const struct rt_failure *failure = job->findings.item[i];
		struct point point = point_of_failure(export, failure);

		if (rt_is_routine(failure) || !is_shown(export, point))
			continue;
		if (!named) {
			rt_timeline_name_process(export, NULL, "rdmatrace");
			rt_timeline_name_track(export, track, "findings");
			named = true;
		}
		mark(export, failure, "verdict", (struct point){ track, point.time });
	}
}

void rt_export_findings(struct rt_export *export)
{
	g_autoptr(GPtrArray) failures = rt_all_failures(&export->reader);

	for (guint i = 0; i < failures->len; i++) {
		const struct rt_failure *failure = failures->pdata[i], *root = rt_root_of(failure);
		struct point point = point_of_failure(export, failure);

		if (rt_is_routine(failure) || !is_shown(export, point))
			continue;
		mark(export, failure, "finding", point);
		if (root->engine != failure->engine)
			write_arrow(export, "failure", "same failure",
				    point_of_failure(export, root), point);
	}
	mark_root_causes(export);
}
