/*
 * The tracer's one lock, and the path that every control event takes under it: to LTTng and to the
 * live engine, in one order. No application call is ever forwarded with this lock held.
 */
#ifndef RT_TRACER_H
#define RT_TRACER_H

#include "diagnosis/engine.h"
#include "preload/core/config.h"
#include "preload/core/shared.h"
#include "preload/host/host.h"
#include "tracepoints/module.h"

extern struct rt_engine rt_live;
extern struct rt_provider *rt_provider; /* NULL until LTTng is loaded */
extern uint64_t rt_last_seq;
extern unsigned int rt_epoch; /* changes in a forked child */

/* Starts the tracer if need be. False if it is off, or if this thread is inside it already. */
bool rt_active(void);

/* Returns false when rt_active() does. rt_unlock() puts errno back as it was. */
bool rt_lock(void);
void rt_unlock(void);

/* With the lock held. */
void rt_record(struct rt_event *event);
void rt_trace_only(struct rt_event *event);
void rt_note_blind_spot(enum rt_blind_spot spot, const char *call);
#define RT_RECORD(name, ...) \
	rt_record(&(struct rt_event){ .type = RT_EV_##name, .name = { __VA_ARGS__ } })

/* Without the lock. */
void rt_trace_traffic(struct rt_event *event, const struct rt_columns *batch);
void rt_attach_lttng(void);
bool rt_lttng_owns(int fd);
uint32_t rt_thread_id(void);
/* For a call that has failed: waits a while if another thread is ending the process. */
void rt_yield_to_exit(void);

/* binaries.c: records the binary that holds this address, unless it is known. */
void rt_announce_binary(uint64_t address);
bool rt_own_folder(char *folder, size_t size);

/* facts.c. With the lock held. A scan records only what has changed. */
void rt_record_surroundings(void);
void rt_scan_host(void);
/* Call it while rt_live is still the parent's. */
void rt_forget_host(void);
void rt_record_failure_facts(const struct rt_event *failed);
/* The ports, counters and route that bear on this QP. */
void rt_record_path_facts(uint64_t handle);
void rt_record_mappings(uint64_t address, uint64_t length);
void rt_note_inherited(const struct rt_event *failed);

/* threads.c */
bool rt_application_has_ended(void);
/* Counts the threads that neither wait in an RDMA call nor for another thread. */
unsigned int rt_occupied_threads(void);

/* live.c: decides what to print, and when. */
void rt_live_failure(struct rt_failure *failure);
void rt_live_settle(bool exiting);
void rt_live_reset(void);

/* heartbeat.c */
void rt_start_heartbeat(void);

#endif
