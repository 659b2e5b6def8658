#include "diagnosis/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct rt_text rt_format(const char *format, ...)
{
	struct rt_text out;
	va_list args;

	va_start(args, format);
	vsnprintf(out.text, sizeof(out.text), format, args);
	va_end(args);
	return out;
}

void rt_extend(struct rt_text *text, const char *format, ...)
{
	size_t used = strlen(text->text);
	va_list args;

	va_start(args, format);
	vsnprintf(text->text + used, sizeof(text->text) - used, format, args);
	va_end(args);
}

struct rt_text rt_named(const struct rt_constant *table, int value)
{
	const char *name = rt_constant_name(table, value);

	return name ? rt_format("%s", name) : rt_format("%d", value);
}

struct rt_text rt_flags(const struct rt_constant *table, uint32_t flags)
{
	struct rt_text out = { "" };

	for (; table->name; table++) {
		if (flags & table->value)
			rt_extend(&out, "%s%s", out.text[0] ? " | " : "", table->name);
		flags &= ~table->value;
	}
	if (flags || !out.text[0])
		rt_extend(&out, "%s%#x", out.text[0] ? " | " : "", flags);
	return out;
}

struct rt_text rt_counted(uint64_t count, const char *noun)
{
	const char *plural = noun[strlen(noun) - 1] == 's' ? "es" : "s";

	return rt_format("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : plural);
}

/* In integers, because %f follows the application's locale. */
struct rt_text rt_seconds(int64_t ns)
{
	int64_t ms = ns / RT_NS_PER_MS;

	if (ms < 1000)
		return rt_format("%" PRId64 " ms", ms);
	return rt_format("%" PRId64 ".%" PRId64 " s", ms / 1000, ms % 1000 / 100);
}

struct rt_text rt_endpoint(const struct rt_address *address)
{
	return rt_format("%s port %u", address->addr.text, address->port);
}

struct rt_text rt_call_name(enum rt_event_type type)
{
	struct rt_text name = rt_format("%s", rt_event_name(type));

	if (rt_event_is_entry(type))
		name.text[strlen(name.text) - strlen("_entry")] = '\0';
	return name;
}

const char *rt_operation(int opcode)
{
	static const struct rt_constant operations[] = {
		{ "RDMA write", IBV_WR_RDMA_WRITE },
		{ "RDMA write with immediate", IBV_WR_RDMA_WRITE_WITH_IMM },
		{ "send", IBV_WR_SEND },
		{ "send with immediate", IBV_WR_SEND_WITH_IMM },
		{ "RDMA read", IBV_WR_RDMA_READ },
		{ "atomic compare-and-swap", IBV_WR_ATOMIC_CMP_AND_SWP },
		{ "atomic fetch-and-add", IBV_WR_ATOMIC_FETCH_AND_ADD },
		{ "local invalidate", IBV_WR_LOCAL_INV },
		{ "window bind", IBV_WR_BIND_MW },
		{ "send with invalidate", IBV_WR_SEND_WITH_INV },
		{ "flush", RT_WR_FLUSH },
		{ "atomic write", RT_WR_ATOMIC_WRITE },
		{ "receive", RT_WR_RECV },
		{ 0 },
	};

	return rt_constant_name(operations, opcode) ?: "request";
}

struct rt_text rt_site_text(const struct rt_engine *engine, const struct rt_site *site)
{
	const struct rt_binary *binary = rt_binary_at(&engine->process, site->caller);
	struct rt_text line;

	if (engine->source_line && engine->source_line(&engine->process, site, &line))
		return line;
	if (!binary)
		return site->caller ? rt_format("%#" PRIx64, site->caller)
				    : rt_format("an unknown place");
	/* One less than the return address is inside the call, which is what addr2line wants. */
	return rt_format("%s+%#" PRIx64, basename(binary->path),
			 site->caller - 1 - binary->map.base);
}

struct rt_text rt_who(const struct rt_process *process)
{
	const char *host = process->start.host.text[0] ? process->start.host.text : "unknown";

	if (process->start.rank >= 0)
		return rt_format("rank %d (host %s, pid %u)", process->start.rank, host,
				 process->pid);
	return rt_format("pid %u on host %s", process->pid, host);
}

struct rt_text rt_request_text(const struct rt_engine *engine, const struct rt_request *request)
{
	const struct rt_ev_request *wr = &request->wr;
	struct rt_text out = rt_format("%s of %s", rt_operation(wr->opcode),
				       rt_counted(wr->length, "byte").text);
	bool unsignaled = wr->queue == RT_QUEUE_SEND && !(wr->send_flags & IBV_SEND_SIGNALED);

	if (rt_remote_access_needed(wr))
		rt_extend(&out, " %s 0x%" PRIx64 " with rkey 0x%x",
			  wr->opcode == IBV_WR_RDMA_READ ? "from" : "to", wr->remote_addr,
			  wr->rkey);
	rt_extend(&out, " (%s, wr_id %" PRIu64 "%s), posted at %s",
		  rt_named(rt_wr_opcode_names, wr->opcode).text, wr->wr_id,
		  unsignaled ? ", unsignaled" : "", rt_site_text(engine, &request->site).text);
	return out;
}

struct rt_text rt_region_text(const struct rt_engine *engine, const struct rt_mr *mr)
{
	return rt_format("%s at 0x%" PRIx64 ", at %s", rt_counted(mr->region.length, "byte").text,
			 mr->region.iova, rt_site_text(engine, &mr->object.created.site).text);
}

struct rt_text rt_field_text(const struct rt_event *event, const struct rt_field *field)
{
	const void *value = (const char *)event + field->offset;

	switch (field->kind) {
	case RT_FIELD_U32:
		return rt_format("%" PRIu32, *(const uint32_t *)value);
	case RT_FIELD_S32:
		return rt_format("%" PRId32, *(const int32_t *)value);
	case RT_FIELD_U64:
		return rt_format("%" PRIu64, *(const uint64_t *)value);
	case RT_FIELD_S64:
		return rt_format("%" PRId64, *(const int64_t *)value);
	case RT_FIELD_HEX32:
		return rt_format("%#" PRIx32, *(const uint32_t *)value);
	case RT_FIELD_HEX64:
		return rt_format("%#" PRIx64, *(const uint64_t *)value);
	case RT_FIELD_ENUM:
		return rt_named(field->names, *(const int32_t *)value);
	case RT_FIELD_NAME:
		return rt_format("%s", ((const struct rt_name *)value)->text);
	default:
		return rt_format("%s", *(const char *const *)value ?: "");
	}
}
