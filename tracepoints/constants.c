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

bool rt_only_senders_get(int status)
{
	return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_OP_ERR ||
	       status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_RNR_RETRY_EXC_ERR ||
	       status == IBV_WC_BAD_RESP_ERR || status == IBV_WC_MW_BIND_ERR;
}
