/*
 * QPs by their address. A bucket covers about as many bytes as lie between two QPs, so that few
 * share one, and yet a loop over many QPs reads few cache lines. While the buckets change size, a
 * lookup can miss, or find an older QP that had the same address and number.
 */
#include "preload/queues/queues.h"

#define LEAST_SPACING_BITS 9 /* no provider's QP is much smaller */
#define FIRST_SPACING_BITS 13

struct rt_tracked_qp *rt_qps_by_address[1 << RT_BUCKET_BITS];
unsigned int rt_qp_spacing_bits = FIRST_SPACING_BITS;

static void push(struct rt_tracked_qp **list, struct rt_tracked_qp *qp)
{
	RT_RELEASE(qp->next_at_address, *list);
	RT_RELEASE(*list, qp);
}

static struct rt_tracked_qp *pop(struct rt_tracked_qp **list)
{
	struct rt_tracked_qp *qp = *list;

	if (qp)
		RT_RELEASE(*list, qp->next_at_address);
	return qp;
}

/* Each QP is moved twice, which keeps the order of those at one address. */
static void halve_buckets(void)
{
	struct rt_tracked_qp *all = NULL, *qp;

	for (size_t i = 0; i < RT_COUNT(rt_qps_by_address); i++)
		while ((qp = pop(&rt_qps_by_address[i])))
			push(&all, qp);
	RT_WRITE(rt_qp_spacing_bits, rt_qp_spacing_bits - 1);
	while ((qp = pop(&all)))
		push(rt_qps_at(qp->made.qp), qp);
}

static bool has_neighbour(uint64_t address)
{
	for (const struct rt_tracked_qp *qp = *rt_qps_at(address); qp; qp = qp->next_at_address)
		if (qp->made.qp != address && !((qp->made.qp ^ address) >> rt_qp_spacing_bits))
			return true;
	return false;
}

void rt_add_by_address(struct rt_tracked_qp *qp)
{
	while (rt_qp_spacing_bits > LEAST_SPACING_BITS && has_neighbour(qp->made.qp))
		halve_buckets();
	push(rt_qps_at(qp->made.qp), qp);
}

void rt_remove_by_address(struct rt_tracked_qp *qp)
{
	struct rt_tracked_qp **link = rt_qps_at(qp->made.qp);

	while (*link != qp)
		link = &(*link)->next_at_address;
	pop(link);
}
