/* From return addresses to functions and lines. */
#pragma once

#include "diagnosis/engine/engine.h"

typedef RT_LIST(struct rt_call_frame) rt_call_frames;

/*
 * The call's frames, innermost first, from the program's own call to main(). It is empty if the
 * call has no stack. The caller frees the list.
 */
rt_call_frames rt_frames_of(const struct rt_engine *engine, const struct rt_site *site);
/* The name of its function. In a live process this is a mark; see RT_NAME_MARK. */
struct rt_text rt_frame_function(const struct rt_call_frame *frame);
/* "post(int) at a.cc:1", or "post(int) at app+0x1234" */
struct rt_text rt_frame_text(const struct rt_call_frame *frame);
/* The finding's stacks as lines of text, each after a heading where it needs one. */
rt_lines rt_stack_lines(const struct rt_finding *finding);
