/* What the join builds, and what it tells the rules about peers, places and clocks. */
#pragma once

#include "diagnosis/job/index.h"

#define RT_PSN_MASK 0xffffff

/* One end of a connection. */
struct rt_side {
	struct rt_engine *engine;
	const struct rt_qp *qp;
	const struct rt_id *id;
};

typedef RT_LIST(struct rt_side) rt_sides;

struct rt_joined {
	rt_index addresses; /* every GID, LID and IP address; minor is its device's key, or 0 */
	rt_index numbers;   /* every QP, by its device and number */
	/*
	 * The QPs that have no partner, by the device that they send to, or by qp_num and
	 * dest_qp_num if that device was not traced. minor is their own device.
	 */
	rt_index unpaired;
	rt_index untaken; /* the connection requests that no listener took, by their destination */
	struct rt_map link_of; /* by the address of a QP or an id */

	uint32_t clock_count;
	struct rt_map clock_of, pool_of;

	RT_LIST(void *) owned; /* the links, clocks and pools, which are freed with the job */
};

/* join.c */
uint64_t rt_job_key(const struct rt_process *process);
/* True if the launcher or the recorder says that two processes belong together. */
bool rt_same_job(const struct rt_process *a, const struct rt_process *b);
/* True if launchers gave them different job ids. Both are false where nothing is known. */
bool rt_other_jobs(const struct rt_process *a, const struct rt_process *b);
/* True if `to` does not expect the PSN that `from` starts with. */
bool rt_psns_differ(const struct rt_qp *from, const struct rt_qp *to);
void *rt_allocate_for(struct rt_joined *joined, size_t size);
void rt_unjoin(struct rt_joined *joined);

/* places.c */
void rt_index_places(struct rt_job *job);
/* A key is a hash that is equal for the same kernel, device, address or endpoint. */
uint64_t rt_endpoint_key(const struct rt_address *address);
uint64_t rt_kernel_key(const struct rt_process *process);
uint64_t rt_device_key(const struct rt_process *process, const struct rt_object *object);
bool rt_has_destination(const struct rt_qp *qp);
/* NULL if it was not recorded. */
const struct rt_ev_gid *rt_source_gid(const struct rt_process *process, const struct rt_qp *qp);
/* The LID on InfiniBand, and otherwise the GID or IP address. */
uint64_t rt_source_key(const struct rt_process *process, const struct rt_qp *qp);
uint64_t rt_destination_key(const struct rt_process *process, const struct rt_qp *qp,
			    const struct rt_path *path);
struct rt_text rt_source_text(const struct rt_process *process, const struct rt_qp *qp);
struct rt_text rt_destination_text(const struct rt_process *process, const struct rt_qp *qp);
/* The LID of the subnet manager, or 0 if there is none. */
uint32_t rt_subnet_manager(const struct rt_process *process, const struct rt_qp *qp);
/* True if the path stays in the sender's InfiniBand subnet, and `to` is known to be in another. */
bool rt_other_subnets(const struct rt_side *from, const struct rt_path *path,
		      const struct rt_side *to);
typedef RT_LIST(uint64_t) rt_keys;
/* The traced devices that have the path's LID or GID. The caller frees these two lists. */
rt_keys rt_devices_at(const struct rt_job *job, const struct rt_path *path);
rt_sides rt_qps_at(const struct rt_job *job, const struct rt_path *path, uint32_t qp_num);
/* True if `from` sends to an address of the device that `to` is on. */
bool rt_reaches(const struct rt_job *job, const struct rt_qp *from, const struct rt_side *to);

/* clocks.c */
/* What the steps of one connection's set-up prove about the two hosts' clocks. */
struct rt_bounds rt_handshake_bounds(const struct rt_side *ours, const struct rt_side *theirs);
/* True if one difference between the clocks can satisfy both. */
bool rt_bounds_agree(const struct rt_bounds *a, const struct rt_bounds *b);
bool rt_fits_wall_clocks(const struct rt_side *ours, const struct rt_side *theirs);
/* Adds one connection's bounds to those that a's host has from all its connections to b's. */
void rt_pool_bounds(struct rt_joined *joined, const struct rt_side *a, const struct rt_side *b);
void rt_correct_clocks(struct rt_job *job);
/* Describes any other process as a peer, with what is known of its clock. */
struct rt_peer rt_as_peer(const struct rt_job *job, const struct rt_process *ours,
			  const struct rt_side *theirs);
/* Guesses the shift from two times that were about the same, as far as the bounds allow. */
void rt_align(struct rt_peer *peer, int64_t peer_time, int64_t our_time);
/* True if the difference between the two clocks is bounded in both directions. */
bool rt_clocks_are_tied(const struct rt_peer *peer);
/* The certain order where there is one, and otherwise the best guess. */
bool rt_peer_probably_before(const struct rt_peer *peer, int64_t peer_time, int64_t our_time);
