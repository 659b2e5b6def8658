/*
 * library_caches ucx|libfabric: threads register memory through that library's registration cache
 * and unmap it again. The library hooks munmap, and deregisters with its cache's lock held.
 */
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <sys/mman.h>
#include <time.h>
#include <ucp/api/ucp.h>

#include "tests/host/rig.h"

#define THREADS 3
#define SIZE ((size_t)64 * 1024)
#define LEAST_ROUNDS 30
#define LEAST_SECONDS 3 /* for the heartbeat to read the host meanwhile */

static ucp_context_h ucx;
static struct fid_domain *domain;

static void open_ucx(void)
{
	ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES |
					      UCP_PARAM_FIELD_MT_WORKERS_SHARED,
				.features = UCP_FEATURE_RMA,
				.mt_workers_shared = 1 };

	MUST(ucp_init(&params, NULL, &ucx) == UCS_OK);
}

static void register_with_ucx(void *buffer)
{
	ucp_mem_map_params_t params = { .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
						      UCP_MEM_MAP_PARAM_FIELD_LENGTH,
					.address = buffer,
					.length = SIZE };
	ucp_mem_h region;

	MUST(ucp_mem_map(ucx, &params, &region) == UCS_OK && ucp_mem_unmap(ucx, region) == UCS_OK);
}

static void open_libfabric(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;

	hints->caps = FI_MSG;
	hints->mode = FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs");
	MUST(!fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info));
	MUST(!fi_fabric(info->fabric_attr, &fabric, NULL) &&
	     !fi_domain(fabric, info, &domain, NULL));
}

static void register_with_libfabric(void *buffer)
{
	struct fid_mr *region;

	MUST(!fi_mr_reg(domain, buffer, SIZE, FI_SEND | FI_RECV, 0, 0, 0, &region, NULL));
	MUST(!fi_close(&region->fid));
}

/* The second registration of each buffer finds it in the cache. */
static void *churn(void *rounds)
{
	time_t end = time(NULL) + LEAST_SECONDS;

	for (int i = 0; i < LEAST_ROUNDS || time(NULL) < end; i++) {
		void *buffer = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				    -1, 0);

		for (int again = 0; again < 2; again++)
			(ucx ? register_with_ucx : register_with_libfabric)(buffer);
		MUST(!munmap(buffer, SIZE));
		__atomic_fetch_add((int *)rounds, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];
	int rounds = 0;

	MUST(argc == 2);
	(strcmp(argv[1], "ucx") != 0 ? open_libfabric : open_ucx)();
	for (int i = 0; i < THREADS; i++)
		MUST(!pthread_create(&threads[i], NULL, churn, &rounds));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("%d buffers\n", rounds);
	return 0;
}
