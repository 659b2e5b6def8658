/* An adapter that fails or is removed takes every QP on it along, in all processes of its host. */
#include "diagnosis/job/steps.h"

/* Faults of one adapter that are further apart than this have a reset between them. */
#define ONE_FAULT_NS (60 * RT_NS_PER_SECOND)

static uint64_t device_key(const struct rt_failure *failure)
{
	return rt_mix_text(rt_kernel_key(&failure->engine->process), failure->finding.device.text);
}

/* The kernel reports a removal as a fatal error first, so the removal is the more exact cause. */
static int by_exactness(const void *first, const void *second)
{
	const struct rt_entry *a = first, *b = second;
	const struct rt_failure *ours = a->item, *theirs = b->item;

	return RT_COMPARE(a->key, b->key) ?:
	       RT_COMPARE(theirs->finding.severity, ours->finding.severity) ?:
	       RT_COMPARE(theirs->finding.id == RT_CAUSE_DEVICE_REMOVED,
			  ours->finding.id == RT_CAUSE_DEVICE_REMOVED) ?:
	       rt_by_importance(&ours, &theirs);
}

static void merge_sightings(const rt_index *faults)
{
	struct rt_failure *first = NULL;

	RT_EACH_ITEM(entry, *faults) {
		struct rt_failure *fault = (struct rt_failure *)entry->item;

		if (first && device_key(first) == entry->key &&
		    llabs(fault->event.time - first->event.time) < ONE_FAULT_NS) {
			rt_merge_into(first, fault);
		} else {
			first = fault;
			first->root = NULL;
		}
	}
}

/* Folds the failure under a fault of the adapter that this end of its connection is on. */
static bool follow(const rt_index *faults, struct rt_failure *failure, const struct rt_peer *end)
{
	RT_EACH_MATCH(entry, faults, rt_device_key(end->process, &end->qp->object)) {
		struct rt_failure *fault = (struct rt_failure *)entry->item;

		if (fault->event.time < end->qp->object.created.time ||
		    !rt_peer_probably_before(end, fault->event.time - RT_NOTICED_WITHIN_NS,
					     failure->event.time))
			continue;
		/* It may have been seen only by a process that had no QP on it. */
		rt_root_of(fault)->finding.severity = RT_ERROR;
		return rt_fold_under(failure, rt_root_of(fault));
	}
	return false;
}

/* The driver of a dead adapter reports its ports as down. */
static void fold_port_events(const rt_index *faults, struct rt_failure *failure)
{
	RT_EACH_MATCH(entry, faults, device_key(failure)) {
		const struct rt_failure *fault = entry->item;

		if (llabs(fault->event.time - failure->event.time) < RT_NOTICED_WITHIN_NS)
			rt_fold_under(failure, rt_root_of(fault));
	}
}

void rt_follow_device_faults(const struct rt_job *job)
{
	RT_SCOPED rt_index faults = { 0 };

	RT_EACH_IN_JOB(engine, failure, job)
		if (rt_is_device_fault(failure) && failure->finding.severity != RT_INFO)
			rt_enter(&faults, device_key(failure), 0, engine, failure);
	if (!faults.count)
		return;
	RT_SORT(faults, by_exactness);
	merge_sightings(&faults);
	RT_EACH_IN_JOB(engine, failure, job) {
		struct rt_peer ours = rt_own_end(failure);
		struct rt_peer theirs = rt_peer_of(job, failure);

		if (rt_is_open(failure) && rt_raised(failure, IBV_EVENT_PORT_ERR))
			fold_port_events(&faults, failure);
		if (rt_is_open_error(failure) && ours.qp &&
		    (rt_is_silence(failure) || failure->secondary) &&
		    !follow(&faults, failure, &ours) && theirs.qp)
			follow(&faults, failure, &theirs);
	}
}
