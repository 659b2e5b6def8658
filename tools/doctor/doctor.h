/* The check of a host before any job. */
#ifndef RT_DOCTOR_H
#define RT_DOCTOR_H

#include <glib.h>

#include "diagnosis/rules/rules.h"

struct rt_checkup {
	struct rt_host host;
	RT_LIST(struct rt_finding) findings;
	bool can_record;
};

/* checks.c */
void rt_examine_host(struct rt_checkup *checkup);
/* Takes over a concluded finding. */
void rt_add_finding(struct rt_checkup *checkup, struct rt_finding *finding,
		    enum rt_severity severity, const char *summary);

/* recording.c */
void rt_try_recording(struct rt_checkup *checkup);

/* print.c */
void rt_print_checkup(const struct rt_checkup *checkup);
void rt_print_checkup_json(const struct rt_checkup *checkup);

#endif
