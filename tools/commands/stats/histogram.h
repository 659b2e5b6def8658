/* Percentiles of any number of times, to within 1%, in a few kilobytes. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct rt_histogram {
	uint64_t count, total, min, max;
	GArray *buckets; /* only those in use, in order */
};

void rt_histogram_add(struct rt_histogram *histogram, int64_t ns);
/* The time that this many thousandths of the samples do not exceed. */
uint64_t rt_histogram_quantile(const struct rt_histogram *histogram, unsigned int thousandths);
void rt_histogram_release(struct rt_histogram *histogram);
