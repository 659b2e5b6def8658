/* The recorder's side of the mailbox, and the file in which a trace keeps what it held. */
#pragma once

#include "tools/lttng/status.h"
#include "tracepoints/mailbox.h"

char *rt_mailbox_path(const struct rt_status *status);
/* Maps it, and with `create` first makes it. NULL on failure. */
struct rt_mailbox *rt_open_mailbox(const struct rt_status *status, bool create);

/* Into one host's recording, if they have changed. */
void rt_save_signs_of_life(const struct rt_mailbox *mailbox, const char *folder);
/* Of struct rt_last_seen, or NULL. */
GArray *rt_read_signs_of_life(const char *folder);
