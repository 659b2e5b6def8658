#include "tracepoints/constants.h"

#include <strings.h>

#define RT_VALUE(symbol) { #symbol, symbol },
#define RT_NAMED(text, value) { text, value },
#define RT_CONSTANTS(table, ...) \
	const struct rt_constant rt_##table##_names[] = { __VA_ARGS__{ NULL, 0 } };
#include "tracepoints/constants.def"

const char *rt_constant_name(const struct rt_constant *table, int value)
{
	while (table->name && table->value != value)
		table++;
	return table->name;
}

bool rt_constant_value(const struct rt_constant *table, const char *name, int *value)
{
	for (; table->name; table++) {
		if (!strcasecmp(table->name, name)) {
			*value = table->value;
			return true;
		}
	}
	return false;
}
