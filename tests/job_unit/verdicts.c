/* Assertions on the judged job. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cluster.h"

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

static bool has_value(const struct rt_finding *one, const char *name, const char *wanted)
{
	const struct rt_value *value = RT_FIND(one->values, each, !strcmp(each->name, name));
	char *end;

	if (!value || value->text)
		return value && !strcmp(value->text, wanted);
	return strtoull(wanted, &end, 0) == value->number && !*end;
}

static bool has_all(const struct rt_finding *one, const char *values)
{
	char name[64], wanted[64];

	for (int used = 0; *values; values += used + strspn(values + used, ", ")) {
		assert_int_equal(sscanf(values, "%63[^=]=%63[^,]%n", name, wanted, &used), 2);
		if (!has_value(one, name, wanted))
			return false;
	}
	return true;
}

void has_values(size_t index, const char *values)
{
	if (has_all(&finding(index)->finding, values))
		return;
	RT_EACH_ITEM(value, finding(index)->finding.values)
		print_message("%s=%s\n", value->name,
			      value->text ?: rt_format("%" PRIu64, value->number).text);
	fail_msg("finding %zu lacks: %s", index, values);
}

int consequences_with(size_t index, const char *values)
{
	int count = 0;

	RT_EACH_PROCESS(engine, &job)
		RT_EACH_FAILURE(failure, engine)
			count += failure->root && rt_root_of(failure) == finding(index) &&
				 has_all(&failure->finding, values);
	return count;
}

void ranks_are(size_t index, int first, int last)
{
	assert_int_equal(finding(index)->finding.ranks.count, last - first + 1);
	RT_EACH_ITEM(rank, finding(index)->finding.ranks)
		assert_int_equal(*rank, first++);
}

void peer_is(size_t index, const struct qp *qp)
{
	const struct rt_finding_peer *peer = &finding(index)->finding.peer;
	const struct rt_process *process = &qp->process->engine->process;

	assert_string_equal(peer->host.text, process->start.host.text);
	assert_int_equal(peer->pid, process->pid);
	assert_int_equal(peer->rank, process->start.rank);
	assert_int_equal(peer->qp, qp->number);
}

void prints(size_t index, const char *text)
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
	return run_joins() + run_endings() + run_paths() + run_messages() + run_handshakes() +
		       run_innocents() !=
	       0;
}
