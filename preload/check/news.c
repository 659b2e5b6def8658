#include "preload/check/news.h"

#include <pthread.h>
#include <stdlib.h>

#include "preload/check/regions.h"

#define MOST_NEWS 1024

bool rt_news_is_urgent;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static RT_THREAD_LOCAL volatile bool holding;
static struct {
	struct rt_news *first, *last;
	size_t count;
} waiting;

bool rt_lock_checker(void)
{
	if (holding)
		return false;
	holding = true;
	pthread_mutex_lock(&lock);
	return true;
}

void rt_unlock_checker(void)
{
	pthread_mutex_unlock(&lock);
	holding = false;
}

void rt_checker_after_fork(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	rt_take_news();
	rt_forget_regions();
}

struct rt_news *rt_add_news(const struct rt_event *event, bool urgent)
{
	struct rt_news *news = waiting.count < MOST_NEWS ? malloc(sizeof(*news)) : NULL;

	if (!news)
		return NULL;
	*news = (struct rt_news){ .time = rt_now(), .event = *event };
	*(waiting.first ? &waiting.last->next : &waiting.first) = news;
	waiting.last = news;
	waiting.count++;
	if (urgent)
		RT_WRITE(rt_news_is_urgent, true);
	return news;
}

struct rt_news *rt_take_news(void)
{
	struct rt_news *first = waiting.first;

	waiting = (__typeof__(waiting)){ 0 };
	RT_WRITE(rt_news_is_urgent, false);
	return first;
}

void rt_add_stack_to_news(uint64_t caller, uint32_t stack)
{
	if (!rt_lock_checker())
		return;
	for (struct rt_news *news = waiting.first; news; news = news->next)
		if (news->event.site.caller == caller && !news->event.site.stack)
			news->event.site.stack = stack;
	rt_unlock_checker();
}
