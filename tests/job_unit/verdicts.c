/* Assertions on the judged job. */
#include <stdlib.h>
#include <string.h>

#include "cluster.h"
#include "diagnosis/render.h"

static void print_report(void)
{
	RT_EACH_ITEM(each, job.findings) {
		char *text = rt_render(&(*each)->finding, "", false);

		print_message("%s", text);
		free(text);
	}
}

void findings_are(const char *expected)
{
	struct rt_text found = { "" };

	rt_judge(&job);
	RT_EACH_ITEM(each, job.findings) {
		const struct rt_finding *one = &(*each)->finding;

		if (one->severity != RT_INFO)
			rt_extend(&found, "%s%s %s %s", found.text[0] ? ", " : "",
				  rt_named(rt_severity_names, one->severity).text,
				  rt_named(rt_confidence_names, one->confidence).text,
				  rt_causes[one->id].id);
	}
	if (strcmp(found.text, expected) != 0)
		print_report();
	assert_string_equal(found.text, expected);
}

const struct rt_failure *finding(size_t index)
{
	assert_true(index < job.findings.count);
	return job.findings.item[index];
}

void says(size_t index, const char *text)
{
	char *whole = rt_render(&finding(index)->finding, "", false);
	bool found = strstr(whole, text);

	free(whole);
	if (!found) {
		print_report();
		fail_msg("finding %zu lacks: %s", index, text);
	}
}

void gaps_say(const char *text)
{
	if (!RT_FIND(job.gaps, gap, strstr(*gap, text)))
		fail_msg("no gap has: %s", text);
}

int main(void)
{
	return run_joins() + run_endings() + run_paths() + run_messages() + run_handshakes() != 0;
}
