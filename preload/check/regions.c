/*
 * A pinned page is resident. So if mincore() no longer finds it at its address, the program has
 * lost it, whichever call did that and whatever the allocator.
 */
#include "preload/check/regions.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>

#include "base/map.h"
#include "base/syscall.h"
#include "preload/check/news.h"
#include "preload/runtime/stacks.h"
#include "tracepoints/event_table.h"

#define PAGES_PER_LOOK 512
#define RANGES_KEPT 64
#define FREED_WATCHED 16
#define PAGE_IS_SHARED (1ULL << 61) /* in /proc/self/pagemap */

static struct {
	struct rt_map by_handle, by_key;
	RT_LIST(struct rt_region *) pinned; /* in order of address */
	RT_LIST(struct rt_region *) freed;
	uint64_t longest;
	size_t writable;
	struct rt_range span; /* of all that were ever pinned; it is read without the lock */
	bool has_freed;	      /* likewise */
} regions;

void rt_forget_regions(void)
{
	regions = (__typeof__(regions)){ 0 };
}

static uint64_t page_size(void)
{
	return getauxval(AT_PAGESZ);
}

static bool is_resident(uint64_t page)
{
	unsigned char state = 0;

	return !RT_SYSCALL(mincore, page, 1, (long)&state) && state & 1;
}

static bool is_shared(uint64_t page)
{
	long fd = RT_SYSCALL(openat, AT_FDCWD, (long)"/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	uint64_t entry = 0;

	if (fd >= 0) {
		RT_SYSCALL(pread64, fd, (long)&entry, sizeof(entry),
			   page / page_size() * sizeof(entry));
		RT_SYSCALL(close, fd);
	}
	return entry & PAGE_IS_SHARED;
}

/* How many pinned regions begin below this address. */
static size_t count_below(uint64_t address)
{
	size_t low = 0, high = regions.pinned.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (regions.pinned.item[middle]->made.addr < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void add_pinned(struct rt_region *region)
{
	const struct rt_ev_reg_mr *made = &region->made;
	size_t at = count_below(made->addr);

	region->is_pinned = RT_APPEND(regions.pinned, region);
	if (!region->is_pinned)
		return;
	memmove(&regions.pinned.item[at + 1], &regions.pinned.item[at],
		(regions.pinned.count - 1 - at) * sizeof(struct rt_region *));
	regions.pinned.item[at] = region;
	regions.longest = MAX(regions.longest, made->length);
	RT_WRITE(regions.span.start, MIN(regions.span.start ?: UINT64_MAX, made->addr));
	RT_WRITE(regions.span.end, MAX(regions.span.end, made->addr + made->length));
}

static uint32_t kind_of(uint64_t context)
{
	return (uint32_t)(context >> 4);
}

static bool lets_peers_write(const struct rt_region *region)
{
	return region->made.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
}

static void unwatch_freed(struct rt_region *region)
{
	struct rt_region **place = RT_FIND(regions.freed, each, *each == region);

	if (place)
		*place = regions.freed.item[--regions.freed.count];
	region->is_freed = false;
	RT_WRITE(regions.has_freed, regions.freed.count);
}

static void remove_region(struct rt_region *region)
{
	if (!region)
		return;
	rt_map_remove(&regions.by_handle, 0, region->made.mr);
	if (rt_region_with_key(region->context, region->made.lkey) == region)
		rt_map_remove(&regions.by_key, kind_of(region->context), region->made.lkey);
	if (region->is_pinned) {
		size_t at = count_below(region->made.addr);

		while (regions.pinned.item[at] != region)
			at++;
		memmove(&regions.pinned.item[at], &regions.pinned.item[at + 1],
			(--regions.pinned.count - at) * sizeof(struct rt_region *));
	}
	unwatch_freed(region);
	regions.writable -= lets_peers_write(region);
	free(region->gone.item);
	free(region);
}

static void add_region(struct rt_ev_reg_mr made, uint64_t context)
{
	struct rt_region *region = calloc(1, sizeof(*region));
	uint64_t page = made.addr / page_size() * page_size();

	remove_region(rt_map_get(&regions.by_handle, 0, made.mr));
	if (!region || !rt_map_put(&regions.by_handle, 0, made.mr, region)) {
		free(region);
		return;
	}
	*region = (struct rt_region){ .made = made, .context = context };
	rt_map_put(&regions.by_key, kind_of(context), made.lkey, region);
	regions.writable += lets_peers_write(region);
	if (made.kind != RT_MR_MEMORY || made.access & IBV_ACCESS_ON_DEMAND || !made.length ||
	    !is_resident(page))
		return;
	region->is_shared = is_shared(page);
	add_pinned(region);
}

void rt_follow_regions(const struct rt_event *event, uint64_t context)
{
	const struct rt_ev_rereg_mr *changed = &event->rereg_mr;
	struct rt_region *region;

	if (event->error || !rt_lock_checker())
		return;
	region = rt_map_get(&regions.by_handle, 0, event->subject);
	if (rt_event_layout(event->type) == RT_LAYOUT_reg_mr && context) {
		add_region(event->reg_mr, context);
	} else if (event->type == RT_EV_ibv_rereg_mr && region) {
		struct rt_ev_reg_mr made = region->made;

		if (changed->flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
			made.addr = made.iova = changed->addr;
			made.length = changed->length;
		}
		made.pd = changed->flags & IBV_REREG_MR_CHANGE_PD ? changed->pd : made.pd;
		made.access =
			changed->flags & IBV_REREG_MR_CHANGE_ACCESS ? changed->access : made.access;
		made.lkey = changed->lkey;
		add_region(made, region->context);
	} else if (rt_verb_of(event->type) == RT_EV_ibv_dereg_mr ||
		   event->type == RT_EV_ibv_unimport_mr) {
		remove_region(region);
	}
	rt_unlock_checker();
}

const struct rt_region *rt_region_with_key(uint64_t context, uint32_t lkey)
{
	return rt_map_get(&regions.by_key, kind_of(context), lkey);
}

bool rt_peers_can_write(void)
{
	return regions.writable;
}

uint64_t rt_address_in(const struct rt_region *region, uint64_t iova)
{
	return region->made.addr + (iova - region->made.iova);
}

uint64_t rt_first_gone(const struct rt_region *region, struct rt_range range)
{
	const struct rt_range *gone =
		RT_FIND(region->gone, each, each->start < range.end && range.start < each->end);

	return gone ? MAX(gone->start, range.start) : 0;
}

/* What one call has taken. */
struct look {
	const char *call;
	struct rt_site site;
	bool found;
};

static void note_gone(struct look *look, struct rt_region *region, struct rt_range pages)
{
	if (pages.start == pages.end || region->gone.count == RANGES_KEPT ||
	    RT_FIND(region->gone, each, each->start <= pages.start && pages.end <= each->end) ||
	    !RT_APPEND(region->gone, pages))
		return;
	look->found = true;
	rt_add_news(
		&(struct rt_event){ .type = RT_EV_pages_gone,
				    .site = look->site,
				    .pages_gone = { region->made.mr, pages.start,
						    pages.end - pages.start, rt_name_of(look->call),
						    region->is_shared } },
		false);
}

static void look_at(struct look *look, struct rt_region *region, struct rt_range range)
{
	uint64_t size = page_size(), at = MAX(range.start, region->made.addr) / size * size;
	uint64_t end = MIN(range.end, region->made.addr + region->made.length);
	struct rt_range run = { at, at };
	unsigned char states[PAGES_PER_LOOK] = { 0 };

	while (at < end) {
		uint64_t count = MIN(PAGES_PER_LOOK, (end - at + size - 1) / size);
		long result = RT_SYSCALL(mincore, at, count * size, (long)states);

		/* ENOMEM says only that some page of them is not mapped. */
		if (result && result != -ENOMEM)
			break;
		for (uint64_t i = 0; i < count; i++, at += size) {
			if (result ? is_resident(at) : states[i] & 1) {
				note_gone(look, region, run);
				run.start = at + size;
			}
			run.end = at + size;
		}
	}
	note_gone(look, region, run);
}

static void watch_freed(struct rt_region *region)
{
	if (region->is_freed || region->gone.count)
		return;
	if (regions.freed.count == FREED_WATCHED)
		unwatch_freed(regions.freed.item[0]);
	region->is_freed = RT_APPEND(regions.freed, region);
	RT_WRITE(regions.has_freed, regions.freed.count);
}

void rt_look_for_gone_pages(struct rt_range range, bool is_free, const char *call,
			    struct rt_caller caller)
{
	struct look look = { call, .site.caller = RT_HANDLE(caller.address) };
	int saved_errno = errno;

	if (!(range.start < RT_READ(regions.span.end) && RT_READ(regions.span.start) < range.end) &&
	    !RT_READ(regions.has_freed))
		return;
	if (!rt_lock_checker())
		return;
	for (size_t i = regions.freed.count; i-- > 0;) {
		look_at(&look, regions.freed.item[i], (struct rt_range){ 0, UINT64_MAX });
		if (regions.freed.item[i]->gone.count)
			unwatch_freed(regions.freed.item[i]);
	}
	for (size_t i = count_below(range.end);
	     i-- > 0 && regions.pinned.item[i]->made.addr + regions.longest > range.start;) {
		struct rt_region *region = regions.pinned.item[i];

		if (region->made.addr + region->made.length <= range.start)
			continue;
		look_at(&look, region, range);
		if (is_free)
			watch_freed(region);
	}
	rt_unlock_checker();
	/* Unwinding needs the lock to be free, so the stack is added afterwards. */
	if (look.found)
		rt_add_stack_to_news(look.site.caller, rt_take_stack(caller, true));
	errno = saved_errno;
}
