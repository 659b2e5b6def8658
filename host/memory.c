/* What is mapped behind a range of addresses. The range itself is never touched. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/host.h"

/* Of a range's mappings: the first, the first that is read-only, and the first with no access. */
#define MAPPINGS_TOLD 3
#define MAPPINGS_PER_CALL 4 /* that one verb may need, by splitting one or for its queues */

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
	size_t count = 0;
	uint64_t mapped = 0;
	char line[PATH_MAX + 128];

	if (!maps)
		return;
	while (mapped < length && fgets(line, sizeof(line), maps)) {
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
	fclose(maps);
}

void rt_read_map_count(struct rt_sink *sink)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uint64_t count = 0, limit;
	char text[32];

	if (!maps)
		return;
	for (int c; (c = getc_unlocked(maps)) != EOF;)
		count += c == '\n';
	fclose(maps);
	rt_read_file(text, sizeof(text), "/proc/sys/vm/max_map_count");
	limit = strtoull(text, NULL, 10);
	if (limit && count + MAPPINGS_PER_CALL >= limit)
		RT_TELL(sink, map_count, count, limit);
}

bool rt_is_kept_from_children(uint64_t address)
{
	FILE *maps = fopen("/proc/self/smaps", "re");
	bool inside = false, kept = false;
	char line[PATH_MAX + 128];

	while (maps && !kept && fgets(line, sizeof(line), maps)) {
		if (line[strspn(line, "0123456789abcdef")] == '-') {
			struct rt_ev_mapping mapping = parse(line);

			inside = mapping.start <= address && address < mapping.end;
		}
		kept = inside && !strncmp(line, "VmFlags:", strlen("VmFlags:")) &&
		       strstr(line, " dc");
	}
	if (maps)
		fclose(maps);
	return kept;
}
