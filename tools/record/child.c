/* Runs the traced command so that whoever started `record` cannot tell the difference. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/record/record.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

static _Noreturn void execute(char *const *argv, char *const *environment)
{
	int error;

	execvpe(argv[0], argv, environment);
	error = errno;
	rt_message("cannot run %s: %s", argv[0], strerror(error));
	_exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

int rt_run_child(char *const *argv, char *const *environment, pid_t *pid)
{
	static const int forwarded[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
					 SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD };
	void (*inherited)(int) = signal(SIGCHLD, SIG_DFL);
	sigset_t awaited, old;
	siginfo_t info;
	int status = 0;

	sigemptyset(&awaited);
	for (size_t i = 0; i < G_N_ELEMENTS(forwarded); i++)
		sigaddset(&awaited, forwarded[i]);
	/* They stay blocked afterwards, so that a second Ctrl-C does not cut the trace short. */
	sigprocmask(SIG_BLOCK, &awaited, &old);
	*pid = fork();
	if (*pid < 0) {
		rt_message("cannot run %s: %s", argv[0], strerror(errno));
		return W_EXITCODE(EXIT_NOT_EXECUTABLE, 0);
	}
	if (!*pid) {
		signal(SIGCHLD, inherited);
		sigprocmask(SIG_SETMASK, &old, NULL);
		execute(argv, environment);
	}

	while (waitpid(*pid, &status, WNOHANG) == 0) {
		/* What the terminal sends reaches the whole process group by itself. */
		if (sigwaitinfo(&awaited, &info) > 0 && info.si_signo != SIGCHLD &&
		    info.si_pid != *pid && (info.si_code != SI_KERNEL || info.si_signo == SIGHUP))
			kill(*pid, info.si_signo);
	}
	return status;
}

void rt_exit_like(int wait_status)
{
	const struct rlimit no_core = { 0 };
	sigset_t only;

	if (!WIFSIGNALED(wait_status))
		exit(WEXITSTATUS(wait_status));
	setrlimit(RLIMIT_CORE, &no_core);
	signal(WTERMSIG(wait_status), SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, WTERMSIG(wait_status));
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(WTERMSIG(wait_status));
	exit(128 + WTERMSIG(wait_status));
}
