/*
 * A fixed piece of UCX's work for Callgrind to count: bench_ucx ROUNDS. A round is 8 puts, 4 tagged
 * messages and a get, which a worker sends to itself through the emulated adapter. It prints how
 * many operations it counted. The counted part never waits, so that its count is repeatable.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "tests/mlx5/programs/check.h"

#define PUTS 8
#define MESSAGES 4
#define WARM_UP_ROUNDS 20

static struct {
	uint64_t put[PUTS], received[MESSAGES], got;
	volatile uint64_t flag;
} memory;

static const ucp_request_param_t defaults;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static ucp_rkey_h rkey;
static ucs_status_ptr_t requests[PUTS + 2 * MESSAGES + 1], *requests_end = requests;
static uint64_t round_number;

static void keep(ucs_status_ptr_t request)
{
	CHECK(!UCS_PTR_IS_ERR(request));
	if (request)
		*requests_end++ = request;
}

static ucs_status_ptr_t put(volatile uint64_t *target)
{
	return ucp_put_nbx(endpoint, &round_number, sizeof(*target), (uintptr_t)target, rkey,
			   &defaults);
}

static void post(void)
{
	for (int i = 0; i < PUTS; i++)
		keep(put(&memory.put[i]));
	for (int i = 0; i < MESSAGES; i++) {
		keep(ucp_tag_recv_nbx(worker, &memory.received[i], sizeof(uint64_t), i, UINT64_MAX,
				      &defaults));
		keep(ucp_tag_send_nbx(endpoint, &round_number, sizeof(uint64_t), i, &defaults));
	}
	keep(ucp_get_nbx(endpoint, &memory.got, sizeof(uint64_t), (uintptr_t)memory.put, rkey,
			 &defaults));
}

/* Returns whether every request has ended. */
static bool collect(void)
{
	while (ucp_worker_progress(worker))
		;
	while (requests_end > requests) {
		ucs_status_t status = ucp_request_check_status(requests_end[-1]);

		if (status == UCS_INPROGRESS)
			return false;
		CHECK(status == UCS_OK);
		ucp_request_free(*--requests_end);
	}
	return true;
}

static __attribute__((noinline)) void counted_post(void)
{
	post();
}

static __attribute__((noinline)) void counted_collect(void)
{
	CHECK(collect());
}

/*
 * The adapter works in order, so once a last put has arrived, the earlier requests have their CQEs.
 * Nothing may be polled meanwhile, so that put must leave at once.
 */
static void await_adapter(void)
{
	CHECK(!put(&memory.flag));
	while (memory.flag != round_number)
		usleep(100);
}

static void finish(void)
{
	while (!collect())
		usleep(100);
}

static void connect_to_self(void)
{
	ucp_params_t features = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				  .features = UCP_FEATURE_RMA | UCP_FEATURE_TAG };
	ucp_mem_map_params_t mapping = { .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
						       UCP_MEM_MAP_PARAM_FIELD_LENGTH,
					 .address = &memory,
					 .length = sizeof(memory) };
	ucp_ep_params_t self = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	ucp_address_t *address;
	ucp_context_h context;
	ucp_mem_h region;
	size_t size;
	void *key;

	CHECK(!ucp_init(&features, NULL, &context));
	CHECK(!ucp_worker_create(context, &(ucp_worker_params_t){ 0 }, &worker));
	CHECK(!ucp_mem_map(context, &mapping, &region));
	CHECK(!ucp_worker_get_address(worker, &address, &size));
	self.address = address;
	CHECK(!ucp_ep_create(worker, &self, &endpoint));
	CHECK(!ucp_rkey_pack(context, region, &key, &size));
	CHECK(!ucp_ep_rkey_unpack(endpoint, key, &rkey));
}

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;

	CHECK(rounds > 0);
	connect_to_self();
	for (int i = 0; i < WARM_UP_ROUNDS; i++) {
		post();
		finish();
	}
	for (long i = 0; i < rounds; i++) {
		round_number++;
		counted_post();
		await_adapter();
		counted_collect();
		CHECK(memory.got == round_number && memory.received[MESSAGES - 1] == round_number);
	}
	printf("%ld\n", rounds * (PUTS + MESSAGES + 1));
	return 0;
}
