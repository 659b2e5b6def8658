#include "preload/runtime/inject.h"

#include <string.h>

#include "preload/runtime/call.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/output.h"
#include "preload/runtime/record.h"

static RT_THREAD_LOCAL struct {
	const struct rt_fault *fault;
	uint64_t occurrence;
} blamed;

void rt_announce_faults(void)
{
	RT_EACH_ITEM(fault, rt_config.faults)
		rt_complain("injecting %s", fault->text);
}

/* Returns the number of this occurrence if the fault strikes it, and otherwise 0. */
static uint64_t count(struct rt_fault *fault)
{
	uint64_t number = __atomic_add_fetch(&fault->occurrences, 1, __ATOMIC_RELAXED);

	return number == fault->first || (number > fault->first && fault->step &&
					  (number - fault->first) % fault->step == 0)
		       ? number
		       : 0;
}

static void delay(const struct rt_fault *fault, uint64_t occurrence)
{
	int saved_errno = errno;

	if (occurrence == fault->first && !fault->error && rt_lock()) {
		rt_record(&(struct rt_event){
			.type = RT_EV_injected,
			.site = rt_current_site(),
			.injected = { fault->text, occurrence, fault->delay_ns } });
		rt_unlock();
	}
	for (int64_t until = rt_now() + fault->delay_ns, left; (left = until - rt_now()) > 0;)
		rt_sleep(left);
	errno = saved_errno;
}

int rt_inject(enum rt_event_type call)
{
	/* libibverbs serves ibv_reg_mr with this, and that is not a second registration. */
	bool is_inner = call == RT_EV_ibv_reg_mr_iova2 && rt_call_depth() > 1;
	int error = 0;

	if (rt_is_inside())
		return 0;
	blamed.fault = NULL;
	RT_EACH_ITEM(fault, rt_config.faults) {
		bool applies = is_inner ? fault->call == call : rt_fault_applies(fault->call, call);
		uint64_t occurrence = applies ? count(fault) : 0;

		if (occurrence && fault->delay_ns)
			delay(fault, occurrence);
		if (occurrence && fault->error && !error) {
			error = fault->error;
			rt_blame_fault(fault, occurrence);
		}
	}
	return error;
}

int rt_fail_as(enum rt_event_type call, int error)
{
	errno = error;
	switch (call) {
	case RT_EV_ibv_poll_cq:
	case RT_EV_ibv_query_gid_table:
	case RT_EV_ibv_resolve_eth_l2_from_gid:
		return -error;
	case RT_EV_ibv_close_device:
	case RT_EV_ibv_dm_export_dmabuf_fd:
	case RT_EV_ibv_export_buf_dmabuf_fd:
	case RT_EV_ibv_get_async_event:
	case RT_EV_ibv_get_cq_event:
	case RT_EV_ibv_get_pkey_index:
	case RT_EV_ibv_init_ah_from_wc:
	case RT_EV_ibv_query_gid:
	case RT_EV_ibv_query_pkey:
	case RT_EV_ibv_rereg_mr:
		return -1;
	default:
		return strncmp(rt_event_name(call), "rdma_", strlen("rdma_")) ? error : -1;
	}
}

const struct rt_fault *rt_fault_for_completion(bool is_receive, uint64_t *occurrence)
{
	const struct rt_fault *struck = NULL;

	RT_EACH_ITEM(fault, rt_config.faults) {
		uint64_t number = fault->call == RT_EV_completion_error &&
						  !(is_receive && rt_only_senders_get(fault->error))
					  ? count(fault)
					  : 0;

		if (number && !struck) {
			struck = fault;
			*occurrence = number;
		}
	}
	return struck;
}

void rt_blame_fault(const struct rt_fault *fault, uint64_t occurrence)
{
	blamed.fault = fault;
	blamed.occurrence = occurrence;
}

bool rt_was_injected(void)
{
	return blamed.fault;
}

void rt_record_injected_failure(void)
{
	if (blamed.fault)
		RT_RECORD(injected, blamed.fault->text, blamed.occurrence);
	blamed.fault = NULL;
}
