/* The check of a host before any job. */
#pragma once

#include <glib.h>

#include "diagnosis/rules/host.h"

struct rt_checkup {
	struct rt_host host;
	RT_LIST(struct rt_finding) findings;
	bool can_record;
};

/* checks.c */
void rt_examine_host(struct rt_checkup *checkup);
/* A device plug-in passes in the nodes of only some adapters, while sysfs shows them all. */
bool rt_is_withheld(const struct rt_host *host, const char *device);
/* Takes over a concluded finding. */
void rt_add_finding(struct rt_checkup *checkup, struct rt_finding *finding,
		    enum rt_severity severity, const char *summary);

/* recording.c */
void rt_try_recording(struct rt_checkup *checkup);

/* print.c */
void rt_print_checkup(const struct rt_checkup *checkup);
void rt_print_checkup_json(const struct rt_checkup *checkup);
