#include "rig.h"

extern const struct rig_case first_case[] __asm__("__start_cases");
extern const struct rig_case last_case[] __asm__("__stop_cases");

int main(int argc, char **argv)
{
	static struct rig rig;

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (const struct rig_case *entry = first_case; argc > 1 && entry < last_case; entry++) {
		if (!strcmp(entry->name, argv[1])) {
			entry->run(&rig, argv[2] ?: "");
			puts("done");
			return 0;
		}
	}
	fputs("usage: standin_case NAME [ARGUMENT]\n", stderr);
	return 2;
}
