#include "diagnosis/engine/stack.h"

#include <stdlib.h>
#include <string.h>

#include "diagnosis/engine/words.h"

#define FRAMES_SHOWN 12
#define CITED_FRAMES_SHOWN 6

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static bool is_rdma_core(const struct rt_call_frame *frame)
{
	static const char *const libraries[] = { "libibverbs.so", "librdmacm.so", "libmlx5.so",
						 "libefa.so", "librspreload.so" };

	for (size_t i = 0; frame->binary && i < RT_COUNT(libraries); i++)
		if (starts_with(basename(frame->binary), libraries[i]))
			return true;
	return false;
}

static bool is_in_header(const struct rt_call_frame *frame)
{
	static const char *const parts[] = { "infiniband/verbs.h", "infiniband/mlx5dv.h",
					     "rdma/rdma_verbs.h",  "rdma/rdma_cma.h",
					     "/include/c++/",	   "/usr/include/",
					     "/usr/lib/gcc/" };

	for (size_t i = 0; frame->file && i < RT_COUNT(parts); i++)
		if (strstr(frame->file, parts[i]))
			return true;
	return false;
}

static bool is_foreign(const struct rt_call_frame *frame)
{
	return is_rdma_core(frame) || is_in_header(frame);
}

/* Adds the function at this return address, after those that were inlined into it there. */
static void add_frames(rt_call_frames *frames, const struct rt_engine *engine, uint64_t address)
{
	const struct rt_binary *binary = rt_binary_at(&engine->process, address);
	/* One less than the return address is inside the call, which is what addr2line wants. */
	struct rt_call_frame frame = { .binary = binary ? binary->path : NULL,
				       .offset = address - 1 - (binary ? binary->map.base : 0),
				       .address = engine->frames_at ? 0 : address - 1 };
	const struct rt_call_frame *known =
		binary && engine->frames_at ? engine->frames_at(binary, frame.offset) : NULL;

	do {
		if (known) {
			frame.function = known->function;
			frame.file = known->file;
			frame.line = known->line;
			frame.inlined = known++->inlined;
		}
	} while (RT_APPEND(*frames, frame) && frame.inlined);
}

static struct rt_text place_text(const struct rt_call_frame *frame)
{
	if (frame->file)
		return rt_format("%s:%u", basename(frame->file), frame->line);
	return frame->binary ? rt_format("%s+%#" PRIx64, basename(frame->binary), frame->offset)
			     : rt_format("%#" PRIx64, frame->offset + 1);
}

static const struct rt_call_frame *first_own(const rt_call_frames *frames)
{
	return RT_FIND(*frames, each, !is_foreign(each));
}

/* The parents come before the stack, which may be that of an earlier post. */
struct rt_text rt_site_text(const struct rt_engine *engine, const struct rt_site *site)
{
	const struct rt_stack *stack = rt_stack_of(&engine->process, site);
	struct rt_text text = rt_format("an unknown place");
	rt_call_frames frames = { 0 };

	if (site->caller)
		add_frames(&frames, engine, site->caller);
	for (unsigned int i = 0; i < site->parent_count && frames.count && !first_own(&frames) &&
				 !is_rdma_core(frames.item) && (!stack || site->stack_is_first);
	     i++)
		add_frames(&frames, engine, site->parents[i]);
	for (uint32_t i = 1; stack && i < stack->count && !first_own(&frames); i++)
		add_frames(&frames, engine, stack->frames[i]);
	if (frames.count)
		text = place_text(first_own(&frames) ?: frames.item);
	free(frames.item);
	return text;
}

static bool is_in_libc(const struct rt_process *process, uint64_t address)
{
	const struct rt_binary *binary = rt_binary_at(process, address);
	const char *name = basename(binary ? binary->path : "");

	return starts_with(name, "libc.so") || starts_with(name, "libc-") ||
	       starts_with(name, "libpthread");
}

/* Leaves out the frames of libc that start a thread, and _start beyond them. */
static uint32_t own_depth(const struct rt_process *process, const struct rt_stack *stack)
{
	uint32_t count = stack->count;

	if (count > 2 && count < RT_STACK_FRAMES && is_in_libc(process, stack->frames[count - 2]))
		count--;
	while (count > 1 && is_in_libc(process, stack->frames[count - 1]))
		count--;
	return count;
}

rt_call_frames rt_frames_of(const struct rt_engine *engine, const struct rt_site *site)
{
	const struct rt_stack *stack = rt_stack_of(&engine->process, site);
	rt_call_frames frames = { 0 };
	const struct rt_call_frame *own;

	/* A batch of ibv_wr_* calls has one stack, and each of its requests has its own caller. */
	for (uint32_t i = 0; stack && i < own_depth(&engine->process, stack); i++)
		add_frames(&frames, engine, i ? stack->frames[i] : site->caller);
	own = first_own(&frames);
	if (own) {
		frames.count -= own - frames.item;
		memmove(frames.item, own, frames.count * sizeof(*own));
	}
	return frames;
}

struct rt_text rt_frame_function(const struct rt_call_frame *frame)
{
	return frame->address ? rt_format(RT_NAME_MARK "%" PRIx64 "}", frame->address)
			      : rt_format("%.240s", frame->function ?: "??");
}

struct rt_text rt_frame_text(const struct rt_call_frame *frame)
{
	if (!frame->address && !frame->function)
		return place_text(frame);
	return rt_format("%s at %s%s", rt_frame_function(frame).text, place_text(frame).text,
			 frame->inlined ? " (inlined)" : "");
}

/* A stack of one frame says no more than its place, which the finding has already. */
static void add_stack(rt_lines *lines, const struct rt_cited_call *call, size_t most)
{
	rt_call_frames frames = rt_frames_of(call->engine, &call->site);
	const char *which = call->site.stack_is_first
				    ? "the first post from that place, which may not be this one"
				    : "";

	if (frames.count > 1 && (call->what || *which))
		rt_add_line(lines, "%s%s%s:", call->what ?: "", call->what && *which ? ", by " : "",
			    which);
	for (size_t i = 0; frames.count > 1 && i < frames.count && i < most; i++)
		rt_add_line(lines, "#%zu %s", i, rt_frame_text(&frames.item[i]).text);
	if (frames.count > most)
		rt_add_line(lines, "and %zu more", frames.count - most);
	free(frames.item);
}

rt_lines rt_stack_lines(const struct rt_finding *finding)
{
	rt_lines lines = { 0 };

	if (finding->call.engine)
		add_stack(&lines, &finding->call, FRAMES_SHOWN);
	RT_EACH_ITEM(call, finding->cited)
		add_stack(&lines, call, CITED_FRAMES_SHOWN);
	return lines;
}
