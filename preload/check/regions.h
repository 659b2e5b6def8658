/* The live memory regions, and which of their pages the program no longer has. */
#pragma once

#include "base/list.h"
#include "preload/runtime/site.h"

struct rt_range {
	uint64_t start, end;
};

struct rt_region {
	struct rt_ev_reg_mr made;
	uint64_t context;
	bool is_pinned; /* in host memory, as no GPU's and no on-demand region is */
	bool is_shared; /* with a file or another process */
	bool is_freed; /* its block was, so the allocator may give up its pages at any later call */
	RT_LIST(struct rt_range) gone;
};

/* With the tracer's lock held, for each call that is recorded. */
void rt_follow_regions(const struct rt_event *event, uint64_t context);
void rt_forget_regions(void);

/* The rest need the checker's lock. */
const struct rt_region *rt_region_with_key(uint64_t context, uint32_t lkey);
bool rt_peers_can_write(void);
/* The program's own address for one that a request gives. */
uint64_t rt_address_in(const struct rt_region *region, uint64_t iova);
/* The first address in the range whose page has gone, or 0. */
uint64_t rt_first_gone(const struct rt_region *region, struct rt_range range);

/* This takes it. After a call that may have taken pages from this range, or from freed blocks. */
void rt_look_for_gone_pages(struct rt_range range, bool is_free, const char *call,
			    struct rt_caller caller);
