/*
 * Writes past a region of its own, having found libibverbs as middleware does. It does not link
 * that library. Built with PLUGIN, it is a plug-in that does.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <string.h>

#ifndef PLUGIN
static void *library;
static int versioned;
#define VERB(name)                                                              \
	((__typeof__(name) *)(versioned ? dlvsym(library, #name, "IBVERBS_1.1") \
					: dlsym(library, #name)))
#endif

#include "loop.h"

/* `midway`, if given, is called once the device is open. */
int overrun(void (*midway)(void));
int overrun(void (*midway)(void))
{
	static char buffer[SIZE];
	struct ibv_context *context = VERB(ibv_open_device)(VERB(ibv_get_device_list)(NULL)[0]);

	if (midway)
		midway();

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

	connect_pair(qp, VERB(ibv_create_qp)(pd, &init));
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

/* A wrapper with no library behind it must not pass for that library. */
static void probe(void)
{
	MUST(!dlsym(RTLD_DEFAULT, "ibv_get_device_list") &&
	     strstr(dlerror(), "ibv_get_device_list"));
	MUST(!dlvsym(RTLD_NEXT, "rdma_connect", "RDMACM_1.0") && dlerror());
	MUST(!dlsym(dlopen(NULL, RTLD_NOW), "ibv_reg_mr") && dlerror());
	puts("no RDMA here");
	MUST(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_GLOBAL));
	MUST(dlsym(RTLD_DEFAULT, "ibv_reg_mr") && !dlerror());
	MUST(!dlsym(RTLD_DEFAULT, "ibv_reg_mr_ex") && dlerror());
}

static void load_second_copy(void)
{
	MUST(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_GLOBAL));
}

int main(int argc, char **argv)
{
	MUST(argc >= 2);
	if (argc == 3) {
		__typeof__(overrun) *in_plugin = dlsym(open_library(argv[2]), "overrun");

		return in_plugin(strcmp(argv[1], "two_copies") != 0 ? NULL : load_second_copy);
	}
	if (!strcmp(argv[1], "probe")) {
		probe();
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
	return overrun(NULL);
}
#endif
