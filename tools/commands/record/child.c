/* Runs the traced command so that whoever started `record` cannot tell the difference. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/commands/record/record.h"
#include "tools/common/proc.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define OOM_CHECK_NS (100 * RT_NS_PER_MS)

static _Noreturn void execute(char *const *argv, char *const *environment)
{
	int error;

	execvpe(argv[0], argv, environment);
	error = errno;
	rt_message("cannot run %s: %s", argv[0], strerror(error));
	_exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

static void raise_unblocked(int number)
{
	sigset_t only, old;

	sigemptyset(&only);
	sigaddset(&only, number);
	(void)signal(number, SIG_DFL);
	pthread_sigmask(SIG_UNBLOCK, &only, &old);
	(void)raise(number);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static void forward(const siginfo_t *info, pid_t child)
{
	/* The terminal's signals, except a hang-up, reach the child without being forwarded. */
	if (info->si_signo == SIGCHLD || info->si_pid == child || info->si_pid == getpid() ||
	    (info->si_code == SI_KERNEL && info->si_signo != SIGHUP && info->si_signo != SIGALRM))
		return;
	if (info->si_code == SI_QUEUE)
		sigqueue(child, info->si_signo, info->si_value);
	else
		kill(child, info->si_signo);
}

static void await(struct rt_child *child, const sigset_t *signals, int oom_counter,
		  uint64_t other_victims)
{
	const struct timespec interval = { .tv_nsec = OOM_CHECK_NS };

	for (;;) {
		pid_t changed = waitpid(child->pid, &child->status, WNOHANG | WUNTRACED);
		uint64_t victims = rt_oom_kills(oom_counter);
		siginfo_t info;

		if (changed && !WIFSTOPPED(child->status)) {
			child->oom_killed = victims > other_victims && WIFSIGNALED(child->status) &&
					    WTERMSIG(child->status) == SIGKILL;
			return;
		}
		/* Stop along with the child, or the shell's job control would not notice Ctrl-Z. */
		if (changed && WSTOPSIG(child->status) != SIGSTOP)
			raise_unblocked(WSTOPSIG(child->status));
		/* Note another rank's OOM kill, so that a launcher's later SIGKILL is not taken for
		 * one. */
		if (victims > other_victims && !rt_is_being_killed(child->pid))
			other_victims = victims;
		if (sigtimedwait(signals, &info, oom_counter < 0 ? NULL : &interval) > 0)
			forward(&info, child->pid);
	}
}

struct rt_child rt_run_child(char *const *argv, char *const *environment, GThreadFunc meanwhile,
			     void *data)
{
	void (*inherited)(int) = signal(SIGCHLD, SIG_DFL);
	int oom_counter = rt_oom_counter_open();
	uint64_t other_victims = rt_oom_kills(oom_counter);
	struct rt_child child = { 0 };
	pid_t parent = getpid();
	GThread *thread;
	sigset_t all, old;

	/* They stay blocked afterwards, so that a second Ctrl-C does not cut the trace short. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &old);
	child.pid = fork();
	if (!child.pid) {
		/* The only way to forward SIGKILL. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != parent)
			(void)raise(SIGKILL);
		(void)signal(SIGCHLD, inherited);
		sigprocmask(SIG_SETMASK, &old, NULL);
		execute(argv, environment);
	}
	if (child.pid < 0) {
		rt_message("cannot run %s: %s", argv[0], strerror(errno));
		return (struct rt_child){ .status = W_EXITCODE(EXIT_NOT_EXECUTABLE, 0) };
	}
	thread = meanwhile ? g_thread_try_new(NULL, meanwhile, data, NULL) : NULL;
	await(&child, &all, oom_counter, other_victims);
	if (thread)
		g_thread_join(thread);
	else if (meanwhile)
		meanwhile(data);
	return child;
}

/* This avoids exit(), in which LTTng would spend time on unregistering for nothing. */
void rt_exit_like(int wait_status)
{
	if (!WIFSIGNALED(wait_status))
		_exit(WEXITSTATUS(wait_status));
	/* The only core file should be the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	raise_unblocked(WTERMSIG(wait_status));
	_exit(128 + WTERMSIG(wait_status));
}
