/* A program that is a list of cases: PROGRAM NAME [ARGUMENT] runs one. */
#pragma once
#include <stdio.h>

#include "tests/mlx5/programs/check.h"

struct named_case {
	const char *name;
	void (*run)(const char *argument);
};

#define CASE(name)                                                                            \
	static void case_##name(const char *argument);                                        \
	static const struct named_case entry_##name                                           \
		__attribute__((used, section("cases"), aligned(8))) = { #name, case_##name }; \
	static void case_##name(__attribute__((unused)) const char *argument)

/*
 * Prints NAME=VALUE, which a finding must have too. It goes to stderr because it can differ from
 * run to run, whereas stdout must be the same traced and untraced.
 */
#define EXPECT(format, ...) fprintf(stderr, "expect " format "\n", __VA_ARGS__)

static inline int run_case(int argc, char **argv)
{
	extern const struct named_case first_case[] __asm__("__start_cases");
	extern const struct named_case last_case[] __asm__("__stop_cases");

	setlinebuf(stdout);
	for (const struct named_case *entry = first_case; argc > 1 && entry < last_case; entry++) {
		if (is(argv[1], entry->name)) {
			entry->run(argv[2]);
			puts("done");
			return 0;
		}
	}
	errx(2, "usage: %s NAME [ARGUMENT]", argv[0]);
}
