#pragma once
#include <err.h>
#include <errno.h>
#include <string.h>

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition))                                                                  \
			errx(2, "%s:%d: not true: %s (errno: %s)", __FILE__, __LINE__, #condition, \
			     strerror(errno));                                                     \
	} while (0)

static inline int is(const char *word, const char *expected)
{
	return word && !strcmp(word, expected);
}
