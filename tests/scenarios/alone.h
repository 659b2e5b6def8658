/* What the scenarios for one process share. */
#pragma once

#include "scenario.h"

/* The finding, which the live log must have too. */
void expect_cause(const char *severity_and_confidence, const char *id);
#define EXPECT_ERROR(id) expect_cause("error confirmed", id)
/* A call that works in the fixed twin, and otherwise fails with this error. */
#define REFUSED(end, error, call) MUST(HERE(call) == ((end)->fixed ? 0 : (error)))
#define NOT_MADE(end, call) MUST(!HERE(call) != (end)->fixed)
/* Ends as a program does that cannot go on. The fixed twin returns. */
void give_up_unless_fixed(struct end *end);
void drop_capability(int capability);
/* The whole of the end's own buffer, as a target. */
struct remote own_buffer(const struct end *end);
/* Starts a thread that kills the process once the live log has this text. */
void kill_when_logged(const char *text);
void private_mounts(void);
/* Moves the process into an rdma cgroup of its own. */
void limit_objects(int most);
