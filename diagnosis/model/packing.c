/*
 * Keeps the live model small. A program's QPs are much alike, so between events each is kept as
 * its differences from a typical one. A lookup unpacks it again.
 */
#include <stdlib.h>
#include <string.h>

#include "diagnosis/model/model.h"

/* What the lists and the map need stays as it is. */
#define HEAD_SIZE offsetof(struct rt_object, owner)

struct packed_qp {
	uint8_t head[HEAD_SIZE];
	uint8_t typical; /* which of the process's it differs from */
	/* To the QP's end: a count of equal bytes, a count of other ones, and those. */
	uint8_t runs[];
};

/* A run costs two bytes, and all but the first begin with an equal one or follow a full one. */
#define LONGEST_RUNS (2 * sizeof(struct rt_qp))

/* Snapshots make a working QP grow to nearly this. Each move on the way would leave a hole. */
#define USUAL_RUNS 206

static size_t count_equal(const uint8_t *own, const uint8_t *typical, size_t limit)
{
	size_t count = 0;

	while (count + sizeof(uint64_t) <= limit &&
	       !memcmp(own + count, typical + count, sizeof(uint64_t)))
		count += sizeof(uint64_t);
	while (count < limit && own[count] == typical[count])
		count++;
	return count;
}

static size_t longest_at(size_t at)
{
	return sizeof(struct rt_qp) - at < UINT8_MAX ? sizeof(struct rt_qp) - at : UINT8_MAX;
}

static size_t write_runs(const uint8_t *own, const uint8_t *typical, uint8_t *runs)
{
	size_t size = 0;

	for (size_t at = HEAD_SIZE; at < sizeof(struct rt_qp);) {
		size_t equal = count_equal(own + at, typical + at, longest_at(at)), other = 0;

		at += equal;
		while (other < longest_at(at) && own[at + other] != typical[at + other])
			other++;
		runs[size++] = equal;
		runs[size++] = other;
		memcpy(runs + size, own + at, other);
		size += other;
		at += other;
	}
	return size;
}

/* Without memory, it stays as it is. */
static void pack(struct rt_process *process, struct rt_qp *qp)
{
	bool which = rt_happened(&qp->ready_to_send);
	struct rt_qp **typical = &process->typical_qps[which];
	uint8_t runs[LONGEST_RUNS];
	struct packed_qp *packed;
	size_t size;

	if (!*typical) {
		*typical = malloc(sizeof(*qp));
		if (!*typical)
			return;
		memcpy(*typical, qp, sizeof(*qp));
	}
	size = write_runs((const uint8_t *)qp, (const uint8_t *)*typical, runs);
	packed = malloc(sizeof(*packed) + (which && size < USUAL_RUNS ? USUAL_RUNS : size));
	if (!packed)
		return;
	qp->object.packed = true;
	memcpy(packed->head, qp, HEAD_SIZE);
	packed->typical = which;
	memcpy(packed->runs, runs, size);
	rt_replace(process, &qp->object, (struct rt_object *)packed);
}

void *rt_unpack_qp(const struct rt_process *process, struct rt_object *object)
{
	/* What the model says is unchanged, so a reader may do this. */
	struct rt_process *store = (struct rt_process *)process;
	const struct packed_qp *packed = (const struct packed_qp *)object;
	const uint8_t *run = packed->runs;
	struct rt_qp *qp = malloc(sizeof(*qp));

	if (!qp) {
		store->blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
		return NULL;
	}
	memcpy(qp, process->typical_qps[packed->typical], sizeof(*qp));
	memcpy(qp, packed->head, HEAD_SIZE);
	for (size_t at = HEAD_SIZE; at < sizeof(*qp); run += 2 + run[1]) {
		memcpy((uint8_t *)qp + at + run[0], run + 2, run[1]);
		at += run[0] + run[1];
	}
	qp->object.packed = false;
	rt_replace(store, object, &qp->object);
	rt_pack_later(store, &qp->object);
	return qp;
}

void rt_pack_later(struct rt_process *process, const struct rt_object *object)
{
	if (object->kind == RT_KIND_QP && process->history_limit)
		(void)RT_APPEND(process->unpacked_qps, object->serial);
}

void rt_pack_qps(struct rt_process *process, size_t count)
{
	while (count && process->unpacked_qps.count) {
		uint64_t serial = process->unpacked_qps.item[--process->unpacked_qps.count];
		struct rt_qp *qp = rt_map_get(&process->objects, RT_BY_SERIAL, serial);

		/* The history points to the destroyed ones, and is bounded anyway. */
		if (qp && rt_alive(&qp->object)) {
			pack(process, qp);
			count--;
		}
	}
}
