/*
 * Writes past a region, on a QP that is connected to itself, having found libibverbs as middleware
 * does. It does not link that library. Built with PLUGIN, it is a plug-in that does.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SIZE 4096
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
#define MUST(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))

#ifdef PLUGIN
#define VERB(name) (name)
#else
static void *library;
static int versioned;
#define VERB(name)                                                              \
	((__typeof__(name) *)(versioned ? dlvsym(library, #name, "IBVERBS_1.1") \
					: dlsym(library, #name)))
#endif

static void connect_to_itself(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.timeout = 18,
		.retry_cnt = 7,
		.ah_attr = { .is_global = 1,
			     .port_num = 1,
			     .grh = { .sgid_index = 1,
				      .hop_limit = 1,
				      .dgid.raw = { [10] = 0xff, 0xff, 198, 51, 100, 1 } } }
	};

	MUST(!VERB(ibv_modify_qp)(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!VERB(ibv_modify_qp)(qp, &attr,
				  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					  IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!VERB(ibv_modify_qp)(qp, &attr,
				  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
					  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

int overrun(void);
int overrun(void)
{
	static char buffer[SIZE];
	struct ibv_context *context = VERB(ibv_open_device)(VERB(ibv_get_device_list)(NULL)[0]);
	struct ibv_pd *pd = VERB(ibv_alloc_pd)(context);
	struct ibv_mr *mr = VERB(ibv_reg_mr)(pd, buffer, SIZE, ACCESS);
	struct ibv_cq *cq = VERB(ibv_create_cq)(context, 8, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = { 4, 4, 1, 1, 0 }
	};
	struct ibv_qp *qp = VERB(ibv_create_qp)(pd, &init);
	struct ibv_sge sge = { (uintptr_t)buffer, SIZE, mr->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_RDMA_WRITE,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.rdma = { (uintptr_t)buffer + 96, mr->rkey } };
	struct ibv_wc wc;

	connect_to_itself(qp);
	MUST(!ibv_post_send(qp, &wr, &bad));
	while (!ibv_poll_cq(cq, 1, &wc))
		;
	printf("status %d\n", wc.status);
	return 0;
}

#ifndef PLUGIN
static void *open_library(const char *name)
{
	void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);

	MUST(handle);
	return handle;
}

/* None of these may notice the tracer. */
static void look_up_others(void)
{
	void *(*old_list)(void) = dlvsym(library, "ibv_get_device_list", "IBVERBS_1.0");

	MUST(old_list && old_list != dlsym(library, "ibv_get_device_list"));
	MUST(!dlerror());
	MUST(!dlsym(library, "ibv_reg_mr_ex") && strstr(dlerror(), "ibv_reg_mr_ex"));
	MUST(!dlvsym(library, "ibv_reg_mr", "IBVERBS_9.9") && dlerror());
	MUST(dlsym(RTLD_NEXT, "puts") == dlsym(RTLD_DEFAULT, "puts"));
	puts("lookups are unchanged");
}

int main(int argc, char **argv)
{
	struct ibv_device **(*probe)(int *count);

	MUST(argc >= 2);
	if (!strcmp(argv[1], "plugin")) {
		library = open_library(argv[2]);
		return ((int (*)(void))dlsym(library, "overrun"))();
	}
	if (!strcmp(argv[1], "probe")) {
		probe = dlsym(RTLD_DEFAULT, "ibv_get_device_list");
		MUST(!probe || (!probe(NULL) && errno == ENOSYS));
		puts("no RDMA here");
		return 0;
	}
	library = open_library("libibverbs.so.1");
	versioned = !strcmp(argv[1], "dlvsym");
	if (!strcmp(argv[1], "others")) {
		look_up_others();
		return 0;
	}
	if (!strcmp(argv[1], "dlclose")) {
		MUST(VERB(ibv_get_device_list)(NULL) && !dlclose(library));
		library = open_library("libibverbs.so.1");
	}
	return overrun();
}
#endif
