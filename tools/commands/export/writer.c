#include "tools/commands/export/export.h"

#define NS_DIGITS 3 /* the format counts microseconds */

static json_object *begin_entry(const char *phase, const char *name, struct rt_track track)
{
	json_object *entry = json_object_new_object();

	RT_SET_TEXT(entry, "ph", phase);
	RT_SET_TEXT(entry, "name", name);
	RT_SET_NUMBER(entry, "pid", track.process ? track.process->index + 2 : 1);
	RT_SET_NUMBER(entry, "tid", track.tid);
	return entry;
}

json_object *rt_timeline_entry(const char *phase, const char *category, const char *name,
			       struct rt_track track, int64_t time)
{
	json_object *entry = begin_entry(phase, name, track);

	RT_SET_TEXT(entry, "cat", category);
	RT_SET(entry, "ts", rt_json_decimal(MAX(time, 0), NS_DIGITS));
	return entry;
}

json_object *rt_timeline_slice(const char *category, const char *name, struct rt_track track,
			       int64_t begin, int64_t end)
{
	json_object *entry = rt_timeline_entry("X", category, name, track, begin);

	RT_SET(entry, "dur", rt_json_decimal(MAX(end - MAX(begin, 0), 0), NS_DIGITS));
	return entry;
}

json_object *rt_timeline_instant(const char *category, const char *name, struct rt_track track,
				 int64_t time)
{
	json_object *entry = rt_timeline_entry("i", category, name, track, time);

	RT_SET_TEXT(entry, "s", "t");
	return entry;
}

void rt_timeline_write(struct rt_export *export, json_object *entry, json_object *arguments)
{
	if (arguments)
		RT_SET(entry, "args", arguments);
	fputs(export->written++ ? ",\n" : "\n", export->out);
	rt_json_write(export->out, entry, false);
}

static void write_name(struct rt_export *export, const char *what, struct rt_track track,
		       const char *name)
{
	json_object *arguments = json_object_new_object();

	RT_SET_TEXT(arguments, "name", name);
	rt_timeline_write(export, begin_entry("M", what, track), arguments);
}

void rt_timeline_name_process(struct rt_export *export, const struct rt_traced_process *process,
			      const char *name)
{
	write_name(export, "process_name", (struct rt_track){ process, 0 }, name);
}

void rt_timeline_name_track(struct rt_export *export, struct rt_track track, const char *name)
{
	write_name(export, "thread_name", track, name);
}

bool rt_timeline_wants(const struct rt_export *export, int64_t begin, int64_t end)
{
	return end >= export->reader.selection.from && begin <= export->reader.selection.to;
}
