/* Making a failure, and the questions that rules ask about one. */
#pragma once

#include "diagnosis/engine/engine.h"

/* The caller owns a new failure until it gives it to rt_failure_add() or frees it. */
struct rt_failure *rt_failure_new(struct rt_engine *engine, const struct rt_event *event,
				  const struct rt_qp *qp);
void rt_failure_add(struct rt_failure *failure);
void rt_failure_changed(struct rt_failure *failure);
void rt_failure_free(struct rt_failure *failure);

struct rt_qp *rt_failed_qp(const struct rt_failure *failure);
struct rt_id *rt_failed_id(const struct rt_failure *failure);
/* The device that the failure is on, and what its family does. Neither is ever NULL. */
const struct rt_ev_device *rt_failed_device(const struct rt_failure *failure);
const struct rt_adapter *rt_failed_adapter(const struct rt_failure *failure);
/* The errno of a failed call, or the status of a CM event as one. */
int rt_failure_errno(const struct rt_failure *failure);
bool rt_completed_with(const struct rt_failure *failure, enum ibv_wc_status status);
bool rt_is_on_receive(const struct rt_failure *failure);
bool rt_raised(const struct rt_failure *failure, enum ibv_event_type type);
/* What the vendor code of a failed completion says. Never NULL. */
const struct rt_vendor_code *rt_failed_vendor_code(const struct rt_failure *failure);
/* True if the adapter gave up waiting for the peer. */
bool rt_timed_out(const struct rt_failure *failure);
/* The peer that the failed request names, or NULL. Of several candidates, it is the newest's. */
const struct rt_destination *rt_failed_destination(const struct rt_failure *failure);
/* The payload of the largest packet that the failed request needs. It must have a QP. */
uint64_t rt_largest_packet(const struct rt_failure *failure);
/* True if it timed out, or a request is stalled. */
bool rt_got_no_answer(const struct rt_failure *failure);
#define rt_is_device_fault(failure)                         \
	((failure)->finding.id == RT_CAUSE_DEVICE_FAILED || \
	 (failure)->finding.id == RT_CAUSE_DEVICE_REMOVED)
/* True for wrong data, after which the connection goes on working. */
#define rt_is_harmless_to_qp(failure) \
	((failure)->event.type == RT_EV_check && (failure)->event.check.kind != RT_CHECK_BAD_BUFFER)
/* True for the entry of a call in which rdma-core will follow a null pointer. */
bool rt_will_crash(const struct rt_event *event);
/* The first failure with this cause on this QP, or NULL. */
struct rt_failure *rt_finding_on(const struct rt_engine *engine, uint64_t qp, enum rt_cause id);
/* The error that first struck this QP, or NULL. */
struct rt_failure *rt_first_error_on(const struct rt_engine *engine, uint64_t qp);

/*
 * Healthy programs have failures too: they probe, retry and fall back. An excuse is what a program
 * does, before or after a failure, that shows that the failure did no harm. A rule can end with one
 * of these two, which return true. Only the first holds the alarm back while the excuse may come.
 */
bool rt_hold_for(struct rt_failure *failure, enum rt_excuse excuse);
bool rt_soften_by(struct rt_failure *failure, enum rt_excuse excuse);
/* Holds it for a retry, or if programs can do without what it asked for, for going on without. */
bool rt_hold_as_probe(struct rt_failure *failure);
/* Excuses a new failure if what the program did earlier explains it. */
void rt_excuse_by_history(struct rt_failure *failure);
/* Excuses the refused connections of a program that was still trying when something else stopped
 * it. */
void rt_excuse_retries(struct rt_engine *engine);
/* Excuses the earlier failures that this event shows to have been harmless. */
void rt_excuse_by(struct rt_engine *engine, const struct rt_event *event);

/* Writes the summary, place and values that say what failed, before the rules say why. */
void rt_describe_symptom(struct rt_failure *failure);
/* Points the finding at a call site, as in "posted at a.c:1". */
void rt_locate(struct rt_failure *failure, const char *verb, const struct rt_site *site);
/* Keeps only this request, and points the finding at where it was posted. */
void rt_blame_request(struct rt_failure *failure, const struct rt_request *request);
/* Uses the number of flushes behind a failed request to pick it from its chain. */
bool rt_blame_by_flushes(struct rt_failure *failure, const struct rt_ev_qp_snapshot *snapshot);
