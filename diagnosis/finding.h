/* A finding: what failed, where, one cause, its evidence and a fix. */
#ifndef RT_FINDING_H
#define RT_FINDING_H

#include "diagnosis/list.h"
#include "tracepoints/event.h"

#define RT_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum rt_cause {
#define RT_CAUSE(symbol, ...) RT_CAUSE_##symbol,
#include "diagnosis/causes.def"
#undef RT_CAUSE
	RT_CAUSE_COUNT
};

struct rt_cause_info {
	const char *id, *meaning;
};

extern const struct rt_cause_info rt_causes[RT_CAUSE_COUNT];

typedef RT_LIST(char *) rt_lines;

/* Any text can be NULL: it has not been set, or memory ran out. */
struct rt_finding {
	enum rt_cause id;
	enum rt_severity severity;
	enum rt_confidence confidence;
	char *summary, *site, *where, *cause, *fix;
	rt_lines evidence, alternatives, consequences;
	RT_LIST(int) ranks; /* in a job's report, all that have this finding, ascending */
};

RT_PRINTF(2) void rt_set_text(char **text, const char *format, ...);
RT_PRINTF(2) void rt_add_line(rt_lines *lines, const char *format, ...);
void rt_free_lines(rt_lines *lines);
/* The caller frees the result. */
char *rt_join_lines(const rt_lines *lines, const char *separator);

/* Names the cause, dropping whatever an earlier conclusion said. */
RT_PRINTF(4)
void rt_conclude(struct rt_finding *finding, enum rt_cause id, enum rt_confidence confidence,
		 const char *format, ...);
#define rt_evidence(finding, ...) rt_add_line(&(finding)->evidence, __VA_ARGS__)
#define rt_fix(finding, ...) rt_set_text(&(finding)->fix, __VA_ARGS__)
void rt_alternative(struct rt_finding *finding, enum rt_cause id);

void rt_finding_release(struct rt_finding *finding);

#endif
