/* Turns what the checker notices into events. */
#include <stdlib.h>

#include "base/map.h"
#include "preload/check/news.h"
#include "preload/queues/checked.h"
#include "preload/queues/snapshots.h"
#include "preload/runtime/config.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"

#define MISTAKES_TOLD 4096
#define ACCESSES_TOLD 256 /* at one go */

struct details {
	enum rt_queue kind;
	size_t count;
	struct rt_posted requests[];
};

static struct {
	unsigned int epoch;
	struct rt_map told;	/* the mistakes, by their kind and stack */
	struct rt_map accesses; /* the news that has not been recorded, by rkey and QP */
} state;

static void begin_afresh_in_child(void)
{
	if (state.epoch != rt_epoch)
		state = (__typeof__(state)){ .epoch = rt_epoch };
}

static struct rt_news *add(const struct rt_checked_queue *queue, struct rt_ev_check check,
			   const struct rt_posted *first, const struct rt_posted *second)
{
	size_t count = !!first + !!second;
	struct details *details = malloc(sizeof(*details) + count * sizeof(*first));
	struct rt_news *news;

	check.qp = queue->handle;
	news = details ? rt_add_news(&(struct rt_event){ .type = RT_EV_check, .check = check },
				     check.kind < RT_CHECK_ACCESS)
		       : NULL;
	if (!news) {
		free(details);
		return NULL;
	}
	*details = (struct details){ queue->kind, count };
	if (first)
		details->requests[0] = *first;
	if (second)
		details->requests[1] = *second;
	news->details = details;
	return news;
}

static bool is_new(struct rt_ev_check check, const struct rt_site *site)
{
	uint32_t kind = check.kind * 2 + check.certain;
	uint64_t key = site->caller + ((uint64_t)site->stack << 48);

	begin_afresh_in_child();
	return state.told.used < MISTAKES_TOLD && !rt_map_get(&state.told, kind, key) &&
	       rt_map_put(&state.told, kind, key, &state);
}

void rt_tell(const struct rt_checked_queue *queue, struct rt_ev_check check,
	     const struct rt_posted *first, const struct rt_posted *second)
{
	if (!first || is_new(check, &first->site))
		add(queue, check, first, second);
}

static struct rt_posted as_posted(const struct rt_checked *checked)
{
	return (struct rt_posted){ .request = checked->request, .site = checked->site };
}

void rt_tell_of(const struct rt_checked_queue *queue, struct rt_ev_check check,
		const struct rt_checked *first, const struct rt_checked *second)
{
	struct rt_posted both[2];

	if (!is_new(check, &first->site))
		return;
	both[0] = as_posted(first);
	both[1] = as_posted(second ?: first);
	add(queue, check, &both[0], second ? &both[1] : NULL);
}

void rt_note_access(const struct rt_checked_queue *queue, const struct rt_checked *checked)
{
	struct rt_news *news;
	struct rt_posted posted, *latest;

	begin_afresh_in_child();
	news = rt_map_get(&state.accesses, checked->request.rkey, queue->handle);
	if (news) {
		latest = ((struct details *)news->details)->requests;
		latest->request = checked->request;
		latest->site = checked->site;
		news->time = rt_now();
	} else if (state.accesses.used < ACCESSES_TOLD) {
		posted = as_posted(checked);
		news = add(queue, (struct rt_ev_check){ .kind = RT_CHECK_ACCESS }, &posted, NULL);
		if (news)
			rt_map_put(&state.accesses, checked->request.rkey, queue->handle, news);
	}
}

static void record(struct rt_news *news)
{
	const struct details *details = news->details;
	struct rt_event *event = &news->event;

	for (size_t i = 0; details && i < details->count; i++)
		rt_list_request(event->check.qp, details->kind, &details->requests[i], 0);
	*(details ? &event->check.noticed_at : &event->pages_gone.noticed_at) = news->time;
	rt_record(event);
}

void rt_record_news(void)
{
	struct rt_news *news;

	if (!rt_config.check || !rt_is_running() || !rt_lock_checker())
		return;
	news = rt_take_news();
	begin_afresh_in_child();
	rt_map_free(&state.accesses);
	rt_unlock_checker();
	for (struct rt_news *next; news; news = next) {
		next = news->next;
		record(news);
		free(news->details);
		free(news);
	}
}
