/* A seeded fuzzer for everything that parses trace files or a user's words. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* mutate.c */
extern GRand *dice;
uint32_t roll(uint32_t sides);
/* Changes a few places, or the length. */
void mutate_bytes(GByteArray *bytes);
/* Changes values inside a stream's events, so that most still decode. */
void mutate_events(GByteArray *stream);
void mutate_metadata(GByteArray *metadata);
char *mutate_word(const char *word);

/* The command's own main(). */
int rdmatrace_main(int argc, char **argv);
