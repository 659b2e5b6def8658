/*
 * The names of functions in live findings. Finding one reads a file and can allocate, so a finding
 * is written with marks, which are replaced once the lock is free.
 */
#pragma once

/* Takes a text on the heap, and returns another. */
char *rt_name_functions(char *text);
