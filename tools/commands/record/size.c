#include <string.h>

#include "tools/commands/record/record.h"

#define LARGEST ((double)((uint64_t)1 << 60))

static bool parse_size(const char *text, uint64_t *size)
{
	static const char units[] = "KMGT";
	size_t digits = strspn(text, G_CSET_DIGITS ".");
	char *end;
	double value = g_ascii_strtod(text, &end);
	const char *unit = *end ? strchr(units, g_ascii_toupper(*end)) : NULL;

	if (!digits || end != text + digits)
		return false;
	if (unit) {
		value *= (double)((uint64_t)1 << 10 * (unit - units + 1));
		end += end[1] == 'i' ? 2 : 1;
	}
	if (end[*end == 'B'] || value > LARGEST)
		return false;
	*size = (uint64_t)value;
	return true;
}

uint64_t rt_size_option(const char *option, const char *text)
{
	uint64_t size;

	if (!parse_size(text, &size))
		rt_usage_error("%s %s is not a size, such as 500M or 2G", option, text);
	if (size < RT_MIB)
		rt_usage_error("%s %s is below the least size, 1M", option, text);
	return size;
}
