/*
 * Prints the resident bytes that something takes, to be run with and without the tracer:
 *
 *   bench_memory pd|mr|cq|srq|qp|qp_ex COUNT [DEPTH]   per object; a QP sends DEPTH times
 *   bench_memory filled_qp COUNT DEPTH [SGES]          per QP whose send queue is full
 *   bench_memory cycles COUNT       the growth over that many registrations, after a warm-up
 */
#include <sys/prctl.h>

#include "bench.h"

#define WARM_UP_CYCLES 50000 /* the journal's entries grow by a byte or two with their numbers */

/* This has what is lost between blocks, and no untouched page. */
static long resident(void)
{
	static const char key[] = "Anonymous:";
	FILE *file = fopen("/proc/self/smaps_rollup", "re");
	char line[256] = "";

	MUST(file);
	while (strncmp(line, key, strlen(key)) != 0)
		MUST(fgets(line, sizeof(line), file));
	fclose(file);
	return strtol(line + strlen(key), NULL, 10) * 1024;
}

static void cycle(struct rig *rig, long count)
{
	/* Each has another address and key, so that nothing is flat only by being reused. */
	static uintptr_t address;

	for (long i = 0; i < count; i++)
		MUST(!ibv_dereg_mr(
			ibv_reg_mr(rig->pd, (void *)(address += RIG_SIZE), RIG_SIZE, RIG_ACCESS)));
}

static void *make(struct rig *rig, const char *kind)
{
	struct ibv_srq_init_attr srq = { .attr = { rig->init.cap.max_recv_wr,
						   rig->init.cap.max_recv_sge, 0 } };
	bool filled = !strcmp(kind, "filled_qp");
	struct ibv_send_wr *bad;
	struct ibv_qp *qp;

	if (!strcmp(kind, "pd"))
		return ibv_alloc_pd(rig->context);
	if (!strcmp(kind, "mr"))
		return ibv_reg_mr(rig->pd, rig->mr->addr, RIG_SIZE, RIG_ACCESS);
	if (!strcmp(kind, "cq"))
		return ibv_create_cq(rig->context, 1, NULL, NULL, 0);
	if (!strcmp(kind, "srq"))
		return ibv_create_srq(rig->pd, &srq);
	if (!strcmp(kind, "qp"))
		rig->init.comp_mask &= ~IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	else
		MUST(!strcmp(kind, "qp_ex") || filled);
	rig->qp = qp = ibv_create_qp_ex(rig->context, &rig->init);
	ibv_qp_to_qp_ex(qp);
	rig_connect(qp);
	rig->write.send_flags = filled ? 0 : IBV_SEND_SIGNALED;
	for (uint32_t i = 0; i < rig->init.cap.max_send_wr; i++)
		MUST(filled ? !ibv_post_send(qp, &rig->write, &bad)
			    : rig_write(rig) == IBV_WC_SUCCESS);
	return qp;
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0, before;
	uint32_t depth = argc > 3 ? strtoul(argv[3], NULL, 10) : 1;
	uint32_t sges = argc > 4 ? strtoul(argv[4], NULL, 10) : 1;
	struct rig rig = { 0 };

	MUST(count > 0 && !prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	rig_prepare(&rig, depth);
	rig.init.cap = (struct ibv_qp_cap){ depth, depth, sges, sges, 0 };
	if (!strcmp(argv[1], "cycles")) {
		cycle(&rig, WARM_UP_CYCLES);
		before = resident();
		cycle(&rig, count);
		count = 1;
	} else {
		before = resident();
		for (long i = 0; i < count; i++)
			MUST(make(&rig, argv[1]));
	}
	printf("%ld\n", (resident() - before + count / 2) / count);
	return 0;
}
