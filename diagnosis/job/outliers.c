/* Tells, in a finding about a process, what it has that the rest of its job does not. */
#include "diagnosis/job/steps.h"
#include "diagnosis/job/traits.h"

#define FEWEST_PROCESSES 3
#define FINDINGS_COMPARED 100
#define DIFFERENCES_NAMED 4

/* The processes that have one value of a trait, or any value of it. */
struct tally {
	size_t count;
	const struct rt_process *last;
	bool on_one_host;
	struct tally *commonest; /* in the tally of any value */
	enum rt_trait_kind kind;
	char *name, *value;
};

struct census {
	struct rt_map tallies;
	RT_LIST(struct tally *) all;
	const struct rt_process *process; /* that is being counted or compared */
	struct rt_finding *finding;
	size_t processes, named;
};

static uint64_t key_of(const char *name, const char *value)
{
	return value ? rt_mix_text(rt_mix_text(1, name), value) : rt_mix_text(2, name);
}

/* Ranks differ in their QPs' sizes and devices on purpose. */
static bool is_compared(enum rt_trait_kind kind, const char *name)
{
	return kind != RT_TRAIT_QP || !strcmp(name, "GID type") || !strcmp(name, "path_mtu");
}

static struct tally *count(struct census *census, enum rt_trait_kind kind, const char *name,
			   const char *value)
{
	struct tally *tally = rt_map_get(&census->tallies, 0, key_of(name, value));

	if (!tally) {
		tally = rt_allocate(sizeof(*tally));
		*tally = (struct tally){ .on_one_host = true,
					 .kind = kind,
					 .name = rt_checked(strdup(name)),
					 .value = rt_checked(strdup(value ?: "")) };
		rt_remember(&census->tallies, 0, key_of(name, value), tally);
		RT_KEEP(census->all, tally);
	}
	tally->on_one_host &= !tally->last || rt_same_kernel(tally->last, census->process);
	tally->count += tally->last != census->process;
	tally->last = census->process;
	return tally;
}

static void count_trait(void *data, enum rt_trait_kind kind, const char *name, const char *value)
{
	struct tally *any, *this;

	if (!is_compared(kind, name))
		return;
	any = count(data, kind, name, NULL);
	this = count(data, kind, name, value);
	if (!any->commonest || this->count > any->commonest->count)
		any->commonest = this;
}

static void state(struct census *census, const char *name, const char *value, const char *usual,
		  size_t others)
{
	if (census->named++ >= DIFFERENCES_NAMED)
		return;
	rt_evidence(census->finding,
		    "it differs from its job in %s: %s, where %zu of %zu processes have %s.", name,
		    value, others, census->processes, usual);
	if (census->named == 1)
		rt_values(census->finding, RT_TEXT("differs_in", name), RT_TEXT("own_value", value),
			  RT_TEXT("usual_value", usual));
}

static bool is_most(const struct census *census, size_t count)
{
	return count * 3 >= census->processes * 2;
}

static void compare_trait(void *data, enum rt_trait_kind kind, const char *name, const char *value)
{
	struct census *census = data;
	struct tally *this = rt_map_get(&census->tallies, 0, key_of(name, value));
	const struct tally *any = rt_map_get(&census->tallies, 0, key_of(name, NULL));

	if (!this || !this->on_one_host || this->last == NULL || !strcmp(value, "still"))
		return;
	this->last = NULL; /* so that it is said once */
	if (this != any->commonest && is_most(census, any->commonest->count))
		state(census, name, value, any->commonest->value, any->commonest->count);
	else if (kind == RT_TRAIT_VARIABLE && is_most(census, census->processes - any->count))
		state(census, name, value, "it unset", census->processes - any->count);
}

static void compare(struct census *census, struct rt_failure *failure)
{
	census->process = &failure->engine->process;
	census->finding = &failure->finding;
	census->named = 0;
	RT_EACH_ITEM(tally, census->all)
		(*tally)->last = census->process;
	rt_list_traits(census->process, compare_trait, census);
	RT_EACH_ITEM(each, census->all) {
		const struct tally *usual = (*each)->commonest;

		if (usual && usual->kind == RT_TRAIT_VARIABLE && is_most(census, usual->count) &&
		    !rt_variable(&census->process->host, usual->name))
			state(census, usual->name, "unset", usual->value, usual->count);
	}
}

void rt_state_outliers(struct rt_job *job)
{
	const struct rt_process *first =
		job->findings.count ? &job->findings.item[0]->engine->process : NULL;
	struct census census = { 0 };

	if (!first || job->findings.item[0]->finding.severity == RT_INFO)
		return;
	RT_EACH_PROCESS(engine, job) {
		if (!engine->process.started || rt_other_jobs(first, &engine->process))
			continue;
		census.process = &engine->process;
		census.processes++;
		rt_list_traits(census.process, count_trait, &census);
	}
	for (size_t i = 0; census.processes >= FEWEST_PROCESSES && i < job->findings.count &&
			   i < FINDINGS_COMPARED;
	     i++) {
		struct rt_failure *failure = job->findings.item[i];

		if (failure->finding.severity != RT_INFO && failure->engine->process.started &&
		    !rt_other_jobs(first, &failure->engine->process))
			compare(&census, failure);
	}
	RT_EACH_ITEM(tally, census.all) {
		free((*tally)->name);
		free((*tally)->value);
		free(*tally);
	}
	free(census.all.item);
	rt_map_free(&census.tallies);
}
