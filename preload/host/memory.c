/* What is mapped behind a range of addresses. The range itself is never touched. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/host/host.h"

/* Of a range's mappings: the first, the first that is read-only, and the first with no access. */
#define MAPPINGS_TOLD 3

/* A line is "START-END PERMISSIONS OFFSET DEVICE INODE NAME". */
static struct rt_ev_mapping parse(char *line)
{
	struct rt_ev_mapping mapping = { .start = strtoull(line, &line, 16) };
	char *name;

	mapping.end = *line ? strtoull(line + 1, &line, 16) : 0;
	line[strcspn(line, "\n")] = '\0';
	line += strspn(line, " ");
	memcpy(mapping.permissions.text, line, strnlen(line, strlen("rwxp")));
	name = strpbrk(line, "/[");
	if (name && strlen(name) >= sizeof(mapping.name.text))
		name = basename(name);
	mapping.name = rt_name_of(name);
	return mapping;
}

void rt_read_mappings(struct rt_sink *sink, uint64_t address, uint64_t length)
{
	struct rt_ev_mapping kept[MAPPINGS_TOLD];
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t size = 0, count = 0;
	uint64_t mapped = 0;
	char *line = NULL;

	if (!maps)
		return;
	while (mapped < length && getline(&line, &size, maps) > 0) {
		struct rt_ev_mapping mapping = parse(line);
		bool is_new = !count || mapping.permissions.text[1] != 'w';

		if (mapping.end <= address + mapped)
			continue;
		if (mapping.start > address + mapped)
			break;
		mapped = mapping.end - address;
		for (size_t i = 0; i < count; i++)
			is_new &=
				strncmp(kept[i].permissions.text, mapping.permissions.text, 2) != 0;
		if (is_new && count < MAPPINGS_TOLD)
			kept[count++] = mapping;
	}
	if (!ferror(maps)) {
		RT_TELL(sink, memory_range, address, length, mapped < length ? mapped : length);
		for (size_t i = 0; i < count; i++)
			sink->take(sink,
				   &(struct rt_event){ .type = RT_EV_mapping, .mapping = kept[i] });
	}
	free(line);
	fclose(maps);
}
