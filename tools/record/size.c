#include <stdlib.h>
#include <string.h>

#include "tools/record/record.h"

#define LARGEST ((double)((uint64_t)1 << 60))

bool rt_parse_size(const char *text, uint64_t *size)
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
