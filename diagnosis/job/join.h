/* How the processes of a job are tied together: by address, by connection and by clock. */
#ifndef RT_JOIN_H
#define RT_JOIN_H

#include <stdlib.h>

#include "diagnosis/job/job.h"

/* Like the rest of the analyzer, this does not go on without memory. */
#define RT_KEEP(list, ...) (RT_APPEND(list, __VA_ARGS__) ? (void)0 : abort())
#define RT_SORT(list, compare) \
	((list).count ? qsort((list).item, (list).count, sizeof((list).item[0]), compare) : (void)0)
#define RT_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define RT_PSN_MASK 0xffffff

/* An index is a list of these, sorted by key and then by minor. */
struct rt_entry {
	uint64_t key, minor;
	struct rt_engine *engine;
	const void *item;
};

typedef RT_LIST(struct rt_entry) rt_index;

struct rt_side {
	struct rt_engine *engine;
	const struct rt_qp *qp;
	const struct rt_id *id;
};

typedef RT_LIST(struct rt_side) rt_sides;

struct rt_link {
	struct rt_side ends[2];
	bool ambiguous;
};

struct rt_joined {
	rt_index addresses; /* every GID, LID and IP address; minor is its device's key, or 0 */
	rt_index numbers;   /* every QP, by its device and number */
	rt_index strays;    /* the unpaired QPs, by the device that they name; minor is their own */
	rt_index lost; /* those that name no traced device, by their own number and the one named */
	rt_index untaken; /* the connection requests that pair with none, by their destination */
	RT_LIST(struct rt_link *) links;
	struct rt_map link_of; /* by the address of a QP or an id */

	RT_LIST(struct rt_clock *) clocks;
	RT_LIST(struct rt_pool *) pools;
	struct rt_map clock_of, pool_of;

	struct rt_map repeats; /* the failures that are merged into another, by their address */
};

/* index.c */
void *rt_allocate(size_t size);
void rt_remember(struct rt_map *map, uint32_t kind, uint64_t key, void *value);
uint64_t rt_mix(uint64_t hash, uint64_t value);
uint64_t rt_mix_text(uint64_t hash, const char *text);
void rt_sort_index(rt_index *index);
/* The first entry with this key, or NULL. */
const struct rt_entry *rt_first_match(const rt_index *index, uint64_t key);
#define RT_EACH_MATCH(entry, index, wanted)                                                      \
	for (const struct rt_entry *entry = rt_first_match(index, wanted), *first_ = (entry);    \
	     (entry) && (entry) < (index)->item + (index)->count && (entry)->key == first_->key; \
	     (entry)++)

/* places.c: where a QP is, and where it sends. */
void rt_index_places(struct rt_job *job);
uint64_t rt_kernel_key(const struct rt_process *process);
uint64_t rt_device_key(const struct rt_process *process, const struct rt_object *object);
bool rt_has_destination(const struct rt_qp *qp);
uint32_t rt_port_number(const struct rt_process *process, const struct rt_qp *qp);
/* These two return NULL for what was not recorded. */
const struct rt_ev_port *rt_port_of(const struct rt_process *process, const struct rt_qp *qp);
const struct rt_ev_gid *rt_source_gid(const struct rt_process *process, const struct rt_qp *qp);
/* The LID on InfiniBand, and otherwise the GID or IP address. */
uint64_t rt_source_key(const struct rt_process *process, const struct rt_qp *qp);
uint64_t rt_destination_key(const struct rt_process *process, const struct rt_qp *qp,
			    const struct rt_path *path);
struct rt_text rt_source_text(const struct rt_process *process, const struct rt_qp *qp);
struct rt_text rt_destination_text(const struct rt_process *process, const struct rt_qp *qp);
typedef RT_LIST(uint64_t) rt_keys;
/* The traced devices that have the path's LID or GID. The caller frees these two lists. */
rt_keys rt_devices_at(const struct rt_job *job, const struct rt_path *path);
rt_sides rt_qps_at(const struct rt_job *job, const struct rt_path *path, uint32_t qp_num);
/* True if `from` sends to an address of the device that `to` is on. */
bool rt_reaches(const struct rt_job *job, const struct rt_qp *from, const struct rt_side *to);

/* join.c */
/* Whether the launcher or the recorder says that two processes belong together, or do not. */
bool rt_same_job(const struct rt_process *a, const struct rt_process *b);
bool rt_other_jobs(const struct rt_process *a, const struct rt_process *b);
uint64_t rt_endpoint_key(const struct rt_address *address);
bool rt_is_paired(const struct rt_job *job, const struct rt_qp *qp);
struct rt_side rt_side_at(struct rt_engine *engine, const struct rt_qp *qp);
void rt_unjoin(struct rt_job *job);

/* clocks.c */
struct rt_bounds rt_handshake_bounds(const struct rt_side *ours, const struct rt_side *theirs);
/* True if one difference between the clocks can satisfy both. */
bool rt_bounds_agree(const struct rt_bounds *a, const struct rt_bounds *b);
bool rt_wall_clocks_agree(const struct rt_bounds *bounds, const struct rt_process *ours,
			  const struct rt_process *theirs);
void rt_pool_bounds(struct rt_job *job, const struct rt_process *ours,
		    const struct rt_process *theirs, const struct rt_bounds *bounds);
void rt_correct_clocks(struct rt_job *job);
void rt_free_clocks(struct rt_joined *joined);
/* Any other process, with what is known of its clock. */
struct rt_peer rt_as_peer(const struct rt_job *job, const struct rt_process *ours,
			  const struct rt_side *theirs);
/* Guesses the shift from two times that were about the same, as far as the bounds allow. */
void rt_align(struct rt_peer *peer, int64_t peer_time, int64_t our_time);
bool rt_clocks_are_tied(const struct rt_peer *peer);
/* The certain order where there is one, and otherwise the best guess. */
bool rt_peer_probably_before(const struct rt_peer *peer, int64_t peer_time, int64_t our_time);

#endif
