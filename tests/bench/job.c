/*
 * bench_job METADATA HEALTHY FAILING HOSTS FAULT OUT
 *
 * Writes the traces of a job with 8 ranks a host, from two CTF traces of bench_rank. QPs 2n and
 * 2n + 1 of a rank connect it to the ranks a fixed distance above and below. The faults, which the
 * middle rank has:
 *
 *   none
 *   overrun   it writes past its peer's region
 *   killed    the same, and the launcher then kills all the others
 *   psn       one QP starts with a PSN that its peer does not expect, and nothing fails
 *   absent    it sleeps while all the others poll, until watchdogs abort them
 */
#include "bench.h"
#include "ctf.h"
#include "tools/lttng/trace.h"

#define RANKS_PER_HOST 8
#define CPUS 2
#define QP_NUMBERS_PER_RANK 4096
#define DISTANCE_STEP 37
#define EVENT_NS 20000
#define FIRST_PID 1000
#define RUN 0x5ca1e

static const char *fault;
static unsigned int ranks;

static void keep(GArray *events, const struct rt_event *event)
{
	struct rt_event copy = *event;

	for (const struct rt_field *field = rt_payload_fields(copy.type); field->name; field++) {
		const char **text = (const char **)((char *)&copy + field->offset);

		if (field->kind == RT_FIELD_STRING)
			*text = g_intern_string(*text);
	}
	g_array_append_val(events, copy);
}

static GArray *read_rank(const char *folder)
{
	GArray *events = g_array_new(FALSE, FALSE, sizeof(struct rt_event));
	rt_lines gaps = { 0 };
	struct rt_trace *trace = rt_trace_open(folder, false, &gaps);
	const struct rt_event *event;

	MUST(trace);
	while ((event = rt_trace_next(trace)))
		keep(events, event);
	rt_trace_close(trace, &gaps);
	rt_free_lines(&gaps);
	return events;
}

static void connect_to_peer(struct rt_ev_modify_qp *attr, unsigned int rank)
{
	unsigned int number = attr->dlid - 1,
		     distance = 1 + number / 2 * DISTANCE_STEP % (ranks - 1);
	unsigned int peer = (number % 2 ? rank + ranks - distance : rank + distance) % ranks;

	attr->dlid = peer / RANKS_PER_HOST + 1;
	attr->dest_qp_num += peer % RANKS_PER_HOST * QP_NUMBERS_PER_RANK;
	attr->rq_psn += number == 3 && rank == ranks / 2 && !strcmp(fault, "psn");
}

static struct rt_name host_name(unsigned int rank)
{
	struct rt_name name = { "" };

	g_snprintf(name.text, sizeof(name.text), "node%04u", rank / RANKS_PER_HOST);
	return name;
}

static void give_to_rank(struct rt_event *event, unsigned int rank)
{
	unsigned int local = rank % RANKS_PER_HOST;

	event->process = (rank + 1) * 0x9e3779b97f4a7c15;
	event->run = RUN;
	event->pid = event->tid = FIRST_PID + local;
	event->duration = MIN(event->duration, EVENT_NS / 2);
	for (const struct rt_field *field = rt_payload_fields(event->type); field->name; field++)
		if (field->kind == RT_FIELD_HEX32 && !strcmp(field->name, "qp_num"))
			*(uint32_t *)((char *)event + field->offset) += local * QP_NUMBERS_PER_RANK;
	if (event->type == RT_EV_process_start) {
		event->process_start.host = event->process_start.boot_id = host_name(rank);
		event->process_start.rank = (int32_t)rank;
		event->process_start.launch = rank + 1;
	} else if (event->type == RT_EV_command_exit) {
		event->command_exit.host = host_name(rank);
		event->command_exit.child = event->pid;
		event->command_exit.launch = rank + 1;
	} else if (event->type == RT_EV_port) {
		event->port.lid = rank / RANKS_PER_HOST + 1;
	} else if (event->type == RT_EV_ibv_modify_qp && event->modify_qp.dlid) {
		connect_to_peer(&event->modify_qp, rank);
	}
}

/* The healthy ranks begin their teardown only after the failing one has ended. */
static int64_t time_of(guint index, bool tearing_down, unsigned int rank)
{
	return RT_NS_PER_SECOND * (1 + tearing_down) + (int64_t)index * EVENT_NS +
	       rank % RANKS_PER_HOST;
}

/* A hang takes its time, which is kept in whole seconds. */
static int64_t pauses_before(const GArray *events, guint index)
{
	const struct rt_event *all = (const struct rt_event *)events->data;

	return (all[index].time - all[0].time) / RT_NS_PER_SECOND * RT_NS_PER_SECOND;
}

static guint start_of_teardown(const GArray *events)
{
	guint i = 0;

	while (i < events->len) {
		const struct rt_event *event = &g_array_index(events, struct rt_event, i);

		if (event->type == RT_EV_ibv_destroy_qp_entry ||
		    (event->type == RT_EV_qp_snapshot &&
		     event->qp_snapshot.reason == RT_SNAPSHOT_DESTROY))
			break;
		i++;
	}
	return i;
}

static void write_events(struct ctf_stream *streams, unsigned int host, const GArray *healthy,
			 const GArray *failing, bool tearing_down)
{
	guint teardown = start_of_teardown(healthy);

	for (guint i = 0; i < MAX(healthy->len, failing->len); i++) {
		for (unsigned int rank = host * RANKS_PER_HOST; rank / RANKS_PER_HOST == host;
		     rank++) {
			const GArray *events = rank == ranks / 2 ? failing : healthy;
			struct rt_event event;

			if (i >= events->len ||
			    (events == healthy && i >= teardown) != tearing_down)
				continue;
			event = g_array_index(events, struct rt_event, i);
			event.time = time_of(i, tearing_down, rank);
			if (!strcmp(fault, "absent"))
				event.time += pauses_before(events, i);
			give_to_rank(&event, rank);
			ctf_write(&streams[rank == ranks / 2 ? CPUS : rank % CPUS], &event);
		}
	}
}

int main(int argc, char **argv)
{
	g_autoptr(GArray) healthy = NULL, failing = NULL;

	MUST(argc == 7);
	ctf_learn(argv[1]);
	ranks = strtoul(argv[4], NULL, 10) * RANKS_PER_HOST;
	fault = argv[5];
	MUST(ranks &&
	     g_strv_contains((const char *[]){ "none", "overrun", "killed", "psn", "absent", NULL },
			     fault));
	healthy = read_rank(argv[2]);
	failing = !strcmp(fault, "none") || !strcmp(fault, "psn") ? g_array_ref(healthy)
								  : read_rank(argv[3]);
	for (unsigned int host = 0; host < ranks / RANKS_PER_HOST; host++) {
		struct rt_name name = host_name(host * RANKS_PER_HOST);
		g_autofree char *folder =
			g_build_filename(argv[6], name.text, "ust/uid/0/64-bit", NULL);
		unsigned int stream_count = CPUS + (host == ranks / 2 / RANKS_PER_HOST);
		struct ctf_stream
			streams[CPUS + 1]; /* the middle rank has its own, and its own times */

		MUST(!g_mkdir_with_parents(folder, 0755));
		ctf_write_metadata(folder, name.text);
		for (unsigned int cpu = 0; cpu < stream_count; cpu++)
			streams[cpu] = ctf_open(folder, cpu);
		write_events(streams, host, healthy, failing, false);
		if (strcmp(fault, "killed") != 0)
			write_events(streams, host, healthy, failing, true);
		for (unsigned int cpu = 0; cpu < stream_count; cpu++)
			ctf_close(&streams[cpu]);
	}
	return 0;
}
