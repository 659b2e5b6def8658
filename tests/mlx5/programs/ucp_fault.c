/*
 * UCP puts, gets and atomics whose data is checked, and then one fault.
 *
 *   ucp_fault server|client FAULT [handler]
 *
 *   none     nothing goes wrong
 *   bounds   a put runs past the end of the server's region
 *   burst    one put among thousands does, while the send queue is full
 *   atomic   an atomic addition lies beyond the end
 *   kill     the server is killed, and the client goes on
 *
 * With "handler", UCX is asked to report errors. Without it, some releases abort the client.
 * Both sides print their values as NAME=VALUE. The client exits with 0 only if the fault fired.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "tests/mlx5/programs/check.h"
#include "tests/mlx5/programs/meeting.h"

#define REGION_SIZE 65536
#define PUT_SIZE (REGION_SIZE / 2)
#define BAD_OFFSET (REGION_SIZE - 4096)
#define WARM_UP_ROUNDS 20
#define BURST_PUTS 3000
#define BAD_PUT 1000

static struct {
	uint64_t address;
	pid_t pid;
	char worker[2048], rkey[512];
} server;

static const ucp_request_param_t defaults;
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static ucp_rkey_h rkey;
static ucs_status_t endpoint_status;
static char *buffer;

static void progress(void)
{
	while (ucp_worker_progress(worker))
		;
}

static ucs_status_t finish(ucs_status_ptr_t request)
{
	ucs_status_t status;

	if (!UCS_PTR_IS_PTR(request))
		return UCS_PTR_STATUS(request);
	while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
		if (!ucp_worker_progress(worker))
			usleep(50);
	ucp_request_free(request);
	return status;
}

static void serve(ucp_mem_h region, const char *fault)
{
	ucp_address_t *address;
	size_t size;
	void *key;

	CHECK(!ucp_worker_get_address(worker, &address, &size) && size <= sizeof(server.worker));
	memcpy(server.worker, address, size);
	ucp_worker_release_address(worker, address);
	CHECK(!ucp_rkey_pack(context, region, &key, &size) && size <= sizeof(server.rkey));
	memcpy(server.rkey, key, size);
	ucp_rkey_buffer_release(key);
	server.address = (uintptr_t)buffer;
	server.pid = getpid();
	printf("region_address=%p\nregion_length=%d\n", buffer, REGION_SIZE);
	leave_note("server", &server, sizeof(server));
	await_note("warm", NULL, 0);
	if (is(fault, "kill"))
		raise(SIGKILL);
	await_note("done", NULL, 0);
}

static void on_error(void *unused, ucp_ep_h failed, ucs_status_t status)
{
	(void)unused;
	(void)failed;
	endpoint_status = status;
}

static void connect_to_server(bool handler)
{
	ucp_ep_params_t parameters = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
				       .address = (void *)server.worker,
				       .err_mode = UCP_ERR_HANDLING_MODE_PEER,
				       .err_handler.cb = on_error };

	if (handler)
		parameters.field_mask |=
			UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
	await_note("server", &server, sizeof(server));
	CHECK(!ucp_ep_create(worker, &parameters, &endpoint));
	CHECK(!ucp_ep_rkey_unpack(endpoint, server.rkey, &rkey));
}

static ucs_status_ptr_t start_put(uint64_t offset)
{
	return ucp_put_nbx(endpoint, buffer, PUT_SIZE, server.address + offset, rkey, &defaults);
}

static ucs_status_t flush(void)
{
	return finish(ucp_ep_flush_nbx(endpoint, &defaults));
}

static ucs_status_t add_one(uint64_t offset, uint64_t *old)
{
	static const uint64_t one = 1;
	ucp_request_param_t fetch = { .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
						      UCP_OP_ATTR_FIELD_REPLY_BUFFER,
				      .datatype = ucp_dt_make_contig(sizeof(one)),
				      .reply_buffer = old };

	return finish(ucp_atomic_op_nbx(endpoint, UCP_ATOMIC_OP_ADD, &one, 1,
					server.address + offset, rkey, &fetch));
}

static void warm_up(bool with_atomics)
{
	for (uint64_t round = 0, old = 0; round < WARM_UP_ROUNDS; round++) {
		memset(buffer, (int)round + 1, PUT_SIZE);
		CHECK(!finish(start_put(sizeof(old))) && !flush());
		CHECK(!finish(ucp_get_nbx(endpoint, buffer + PUT_SIZE, PUT_SIZE,
					  server.address + sizeof(old), rkey, &defaults)));
		CHECK(!memcmp(buffer, buffer + PUT_SIZE, PUT_SIZE));
		CHECK(!with_atomics || (!add_one(0, &old) && old == round));
	}
	printf("verified=%d\n", WARM_UP_ROUNDS);
}

static ucs_status_t burst(void)
{
	static ucs_status_ptr_t requests[BURST_PUTS];
	ucs_status_t first_error = UCS_OK;

	for (int i = 0; i < BURST_PUTS; i++)
		requests[i] = start_put(i == BAD_PUT ? BAD_OFFSET : 0);
	for (int i = 0; i < BURST_PUTS; i++) {
		ucs_status_t status = finish(requests[i]);

		first_error = first_error ?: status;
	}
	return first_error;
}

/* The values are printed first, because UCX may abort. */
static ucs_status_t commit(const char *fault)
{
	bool atomic = is(fault, "atomic");
	uint64_t old, offset = 0;

	if (atomic)
		offset = REGION_SIZE;
	else if (is(fault, "bounds") || is(fault, "burst"))
		offset = BAD_OFFSET;
	else if (is(fault, "kill"))
		await_death(server.pid);
	else
		CHECK(is(fault, "none"));
	printf("address=%#" PRIx64 "\nlength=%zu\n", server.address + offset,
	       atomic ? sizeof(old) : PUT_SIZE);
	if (atomic)
		return add_one(offset, &old);
	return is(fault, "burst") ? burst() : finish(start_put(offset));
}

static void run_client(const char *fault, bool handler)
{
	ucp_request_param_t closing = { .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS };
	ucs_status_t status;

	connect_to_server(handler);
	warm_up(!handler); /* UCX 1.22 has no protocol for atomics on an endpoint with a handler. */
	leave_note("warm", NULL, 0);
	status = commit(fault);
	status = status ?: flush() ?: endpoint_status;
	printf("status=%s\n", ucs_status_string(status));
	CHECK((status == UCS_OK) == is(fault, "none"));
	ucp_rkey_destroy(rkey);
	closing.flags = handler && status ? UCP_EP_CLOSE_FLAG_FORCE : 0;
	finish(ucp_ep_close_nbx(endpoint, &closing));
	leave_note("done", NULL, 0);
}

int main(int argc, char **argv)
{
	ucp_params_t features = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				  .features = UCP_FEATURE_RMA | UCP_FEATURE_AMO64 };
	ucp_mem_map_params_t mapping = { .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
						       UCP_MEM_MAP_PARAM_FIELD_LENGTH,
					 .length = REGION_SIZE };
	ucp_mem_h region;

	if (argc < 3)
		errx(2, "usage: ucp_fault server|client FAULT [handler]");
	setlinebuf(stdout);
	printf("pid=%d\nucx=%s\n", getpid(), ucp_get_version_string());
	/* The spare half keeps UCX from merging the region with a neighbour. */
	mapping.address = buffer = mmap(NULL, 2 * REGION_SIZE, PROT_READ | PROT_WRITE,
					MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(buffer != MAP_FAILED && !ucp_init(&features, NULL, &context));
	CHECK(!ucp_worker_create(context, &(ucp_worker_params_t){ 0 }, &worker));
	CHECK(!ucp_mem_map(context, &mapping, &region));
	while_waiting = progress;
	if (is(argv[1], "server"))
		serve(region, argv[2]);
	else
		run_client(argv[2], argc > 3 && is(argv[3], "handler"));
	ucp_mem_unmap(context, region);
	ucp_worker_destroy(worker);
	ucp_cleanup(context);
	return 0;
}
