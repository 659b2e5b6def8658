/* Runs the job's rules in order, which turns every process's failures into a few findings. */
#include "diagnosis/job/steps.h"

static void for_each_connection(const struct rt_job *job,
				void (*look)(struct rt_engine *engine, const struct rt_qp *qp,
					     const struct rt_peer *peer))
{
	RT_EACH_QP(engine, qp, job) {
		struct rt_peer peer = rt_find_peer(job, engine, qp, NULL);

		if (peer.qp)
			look(engine, qp, &peer);
	}
}

static void for_each_failure(const struct rt_job *job,
			     void (*step)(const struct rt_job *job, struct rt_failure *failure))
{
	RT_EACH_IN_JOB(engine, failure, job)
		if (rt_is_open(failure))
			step(job, failure);
}

/* Each step can rely on what the earlier ones have explained. */
void rt_judge(struct rt_job *job)
{
	rt_join(job);
	rt_list_gaps(job);
	rt_follow_device_faults(job);

	/* A sender's error says more than the receiver's, so those go first. */
	for (int receives = 0; receives < 2; receives++)
		RT_EACH_IN_JOB(engine, failure, job)
			if (rt_is_open(failure) && rt_is_on_receive(failure) == receives)
				rt_explain_refusal(job, failure);
	for_each_connection(job, rt_find_unseen_refusals);
	for_each_connection(job, rt_find_unread);
	RT_EACH_QP(engine, qp, job)
		rt_check_datagrams(job, engine, qp);
	for_each_failure(job, rt_fold_on_connection);

	for_each_failure(job, rt_explain_handshake);
	for_each_failure(job, rt_explain_missing_gid);
	for_each_failure(job, rt_explain_silence);
	for_each_failure(job, rt_fold_on_connection);
	for_each_failure(job, rt_add_peer_to_hang);
	for_each_connection(job, rt_find_silent_mismatch);
	for_each_connection(job, rt_check_disconnect);
	rt_find_hangs(job);
	RT_EACH_PROCESS(engine, job) {
		rt_find_unnoticed_death(job, engine);
		rt_warn_of_piles(engine);
	}
	rt_find_dead_ranks(job);
	rt_weigh_deaths(job);
	rt_find_slow_parts(job);
	rt_follow_injections(job);
	RT_EACH_IN_JOB(engine, failure, job)
		rt_settle_checks(job, failure);
	for_each_connection(job, rt_find_stale_accesses);

	rt_list_missing_peers(job);
	rt_group_network_faults(job);
	rt_merge_repeats(job);
	rt_list_consequences(job);
	RT_EACH_ITEM(failure, job->findings) {
		struct rt_peer peer = rt_peer_of(job, *failure);

		rt_name_peer(*failure, &peer);
	}
	rt_state_outliers(job);
}

void rt_job_release(struct rt_job *job)
{
	if (job->joined)
		rt_unjoin(job->joined);
	RT_EACH_PROCESS(engine, job) {
		rt_engine_release(engine);
		free(engine);
	}
	free(job->engines.item);
	free(job->findings.item);
	rt_free_lines(&job->gaps);
	*job = (struct rt_job){ 0 };
}
