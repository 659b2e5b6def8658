/* Temporary files that do not outlive the command, whether it exits or a signal ends it. */
#pragma once

#include <signal.h>

/* Opens a file in TMPDIR that has no name, and so needs no removal. Returns -1 with errno. */
int rt_open_unnamed_file(void);

/* Makes a folder for files only. Returns NULL with errno. */
char *rt_temporary_folder(const char *parent);
/* The path for a file that the caller will make there. It lasts as long as the folder. */
const char *rt_temporary_path(const char *folder, const char *name);
/* Deletes the folder and its files, and frees its name. */
void rt_temporary_remove(char *folder);

/* Holds off all signals. Restoring the mask that this returns delivers those that came. */
sigset_t rt_block_signals(void);
/* Makes the command exit with 0 when a reader such as `head` has seen enough and leaves. */
void rt_end_quietly_on_closed_pipe(void);
