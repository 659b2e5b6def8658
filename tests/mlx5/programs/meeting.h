/* The processes of a test pass notes through files in their common working folder. */
#pragma once
#include <stddef.h>
#include <sys/types.h>

/* If set, this is called while the process waits. */
extern void (*while_waiting)(void);

void leave_note(const char *name, const void *data, size_t size);
void await_note(const char *name, void *data, size_t size);
void await_death(pid_t pid);
