/* How findings spell values. The results are temporaries, to be used as in printf(..., x().text).
 */
#ifndef RT_WORDS_H
#define RT_WORDS_H

#include <inttypes.h>

#include "diagnosis/engine.h"

RT_PRINTF(1) struct rt_text rt_format(const char *format, ...);
RT_PRINTF(2) void rt_extend(struct rt_text *text, const char *format, ...);

/* A constant's name, or else its number. */
struct rt_text rt_named(const struct rt_constant *table, int value);
struct rt_text rt_flags(const struct rt_constant *table, uint32_t flags);
struct rt_text rt_counted(uint64_t count, const char *noun);
struct rt_text rt_seconds(int64_t ns);
struct rt_text rt_endpoint(const struct rt_address *address);
/* The function's name, for either of a call's events. */
struct rt_text rt_call_name(enum rt_event_type type);
const char *rt_operation(int opcode);
struct rt_text rt_field_text(const struct rt_event *event, const struct rt_field *field);

/* file:line where there is debug info, and otherwise binary+offset. */
struct rt_text rt_site_text(const struct rt_engine *engine, const struct rt_site *site);
/* "rank 3 (host a, pid 412)" */
struct rt_text rt_who(const struct rt_process *process);
/* "RDMA write of 64 bytes to 0x1000 with rkey 0x2c4 (wr_id 7), posted at a.c:1" */
struct rt_text rt_request_text(const struct rt_engine *engine, const struct rt_request *request);
/* "4096 bytes at 0x1000, at a.c:1" */
struct rt_text rt_region_text(const struct rt_engine *engine, const struct rt_mr *mr);

#endif
