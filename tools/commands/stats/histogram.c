#include "tools/commands/stats/histogram.h"

#define BITS_KEPT 7

struct bucket {
	uint64_t middle, count;
};

static uint64_t middle_of(uint64_t value)
{
	int dropped = (int)g_bit_storage(value) - BITS_KEPT;

	return dropped > 0 ? (value >> dropped << dropped) + (1ULL << (dropped - 1)) : value;
}

void rt_histogram_add(struct rt_histogram *histogram, int64_t ns)
{
	uint64_t value = MAX(ns, 0);
	struct bucket fresh = { middle_of(value), 0 };
	GArray *buckets = histogram->buckets ?: g_array_new(FALSE, FALSE, sizeof(fresh));
	guint low = 0, high = buckets->len;

	while (low < high) {
		guint half = (low + high) / 2;

		if (g_array_index(buckets, struct bucket, half).middle < fresh.middle)
			low = half + 1;
		else
			high = half;
	}
	if (low == buckets->len ||
	    g_array_index(buckets, struct bucket, low).middle != fresh.middle)
		g_array_insert_val(buckets, low, fresh);
	g_array_index(buckets, struct bucket, low).count++;
	histogram->buckets = buckets;
	histogram->min = histogram->count++ ? MIN(histogram->min, value) : value;
	histogram->max = MAX(histogram->max, value);
	histogram->total += value;
}

uint64_t rt_histogram_quantile(const struct rt_histogram *histogram, unsigned int thousandths)
{
	uint64_t rank = (histogram->count * thousandths + 999) / 1000, seen = 0;

	for (guint i = 0; rank < histogram->count && i < histogram->buckets->len; i++) {
		const struct bucket *bucket = &g_array_index(histogram->buckets, struct bucket, i);

		seen += bucket->count;
		if (seen >= rank)
			return CLAMP(bucket->middle, histogram->min, histogram->max);
	}
	return histogram->max;
}

void rt_histogram_release(struct rt_histogram *histogram)
{
	g_clear_pointer(&histogram->buckets, g_array_unref);
}
