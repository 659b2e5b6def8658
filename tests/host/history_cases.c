/* What a service does for weeks. The argument is how many times. */
#include <sys/wait.h>

#include "rig.h"
#include "tests/bench/clock.h"

static long times(const char *argument)
{
	return strtol(argument, NULL, 10);
}

static void use_qps(struct rig *rig, long count, enum ibv_wc_status status)
{
	rig_prepare(rig, 16);
	rig->write.wr.rdma.remote_addr += 96;
	while (count--) {
		rig->qp = ibv_create_qp_ex(rig->context, &rig->init);
		rig_connect(rig->qp);
		if (status == IBV_WC_WR_FLUSH_ERR)
			ibv_modify_qp(rig->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				      IBV_QP_STATE);
		MUST(rig_write(rig) == status && !ibv_destroy_qp(rig->qp));
	}
}

CASE(flushed_qps)
{
	use_qps(rig, times(argument), IBV_WC_WR_FLUSH_ERR);
}

CASE(failed_qps)
{
	use_qps(rig, times(argument), IBV_WC_REM_ACCESS_ERR);
}

CASE(failed_calls)
{
	rig_prepare(rig, 16);
	for (long i = times(argument); i; i--)
		MUST(!ibv_reg_mr(rig->pd, rig->mr->addr, 1, IBV_ACCESS_REMOTE_WRITE));
}

CASE(destroyed_regions)
{
	rig_prepare(rig, 16);
	for (long i = times(argument); i; i--)
		MUST(!ibv_dereg_mr(ibv_reg_mr(rig->pd, rig->mr->addr, RIG_SIZE, RIG_ACCESS)));
}

/* Prints the microseconds that one takes. */
CASE(fork_and_exec)
{
	int64_t began;

	rig_open(rig, 16);
	began = now_ns();
	for (long i = times(argument); i; i--) {
		if (!fork())
			_exit(execl("/bin/true", "true", (char *)NULL));
		wait(NULL);
	}
	printf("%ld\n", (long)(now_ns() - began) / 1000 / times(argument));
}
