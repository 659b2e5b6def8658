#include "tools/trace/abridge.h"

#include <string.h>

#define FIRST_EVENT "\nevent {\n"
#define INTEGER_FIELD "\tinteger {"

GString *rt_abridge_metadata(const char *text)
{
	g_autoptr(GHashTable) names =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autoptr(GString) events = g_string_new(NULL);
	const char *rest = strstr(text, FIRST_EVENT) ?: text + strlen(text), *integer, *end;
	GString *abridged = g_string_new_len(text, rest - text);

	while ((integer = strstr(rest, INTEGER_FIELD)) && (end = strchr(++integer, '}'))) {
		g_autofree char *type = g_strndup(integer, end + 1 - integer);
		char *name = g_hash_table_lookup(names, type);

		g_string_append_len(events, rest, integer - rest);
		rest = end + 1;
		/* One that maps to a clock must come after that clock. */
		if (!name && !strstr(type, "map")) {
			name = g_strdup_printf("rdmatrace_%u", g_hash_table_size(names));
			g_string_append_printf(abridged, "\ntypealias %s := %s;", type, name);
			g_hash_table_insert(names, g_steal_pointer(&type), name);
		}
		g_string_append(events, name ?: type);
	}
	g_string_append(abridged, events->str);
	return g_string_append(abridged, rest);
}
