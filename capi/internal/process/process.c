//go:build linux

// Three habits of C programs would break a library that is written in Go.
//
//   - They expect a signal on a thread of their own, or block it everywhere and call sigwait.
//     So Go's threads start with the program's signals blocked.
//   - They install handlers without SA_ONSTACK, which would run on a goroutine's stack and
//     overflow it. So each call first adds that flag to any handler that lacks it.
//   - They trap floating-point exceptions, while the solver tests for NaN after the fact.
//     So each call runs in the default environment.

#include "process.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static sigset_t loader_mask;

// Go's threads inherit the mask under which its constructor ran, and unblock the faults by
// themselves. That constructor has no priority and is linked first, so it runs between these two.
__attribute__((constructor(101))) static void block_signals(void) {
	sigset_t all;
	sigfillset(&all);
	sigdelset(&all, SIGURG); // Go preempts with it
	pthread_sigmask(SIG_BLOCK, &all, &loader_mask);
}

__attribute__((constructor)) static void unblock_signals(void) { pthread_sigmask(SIG_SETMASK, &loader_mask, NULL); }

static void move_handlers(void) {
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
		    (action.sa_flags & SA_ONSTACK))
			continue;
		action.sa_flags |= SA_ONSTACK;
		sigaction(number, &action, NULL);
	}
}

void process_enter(fenv_t *saved) {
	move_handlers();
	fegetenv(saved);
	fesetenv(FE_DFL_ENV);
}

void move_handlers_at_times(void) {
	static atomic_long last;
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	if (last == now.tv_nsec) return;
	move_handlers();
	last = now.tv_nsec;
}

static void report(int number) {
	const char *text = number == SIGINT ? "Caught SIGINT\n" : number == SIGTERM ? "Caught SIGTERM\n" : "Caught SIGABRT\n";
	ssize_t ignored = write(STDERR_FILENO, text, strlen(text));
	(void)ignored;
	raise(number); // SA_RESETHAND has put the default back
}

void report_signals(bool on) {
	static const int numbers[] = {SIGINT, SIGTERM, SIGABRT};
	for (int i = 0; i < 3; i++) {
		struct sigaction now, next = {.sa_handler = on ? report : SIG_DFL, .sa_flags = SA_ONSTACK | SA_RESETHAND};
		if (sigaction(numbers[i], NULL, &now) == 0 && now.sa_handler == (on ? SIG_DFL : report))
			sigaction(numbers[i], &next, NULL);
	}
}
