//go:build linux && cgo

// What only C can do: keep a string for each thread, and act when the process exits.

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "_cgo_export.h"

// A thread-local array would have to fit in the little static TLS that dlopen has to give.
static pthread_key_t last_error;

__attribute__((constructor)) static void make_key(void) { pthread_key_create(&last_error, free); }

// It takes over text, which is from malloc.
void keep_error(char *text) {
	free(pthread_getspecific(last_error));
	pthread_setspecific(last_error, text);
}

const char *kept_error(void) {
	const char *text = pthread_getspecific(last_error);
	return text ? text : "";
}

static pid_t owner;

static void at_exit(void) {
	if (getpid() == owner) flushDefaultStacks(); // a forked child has none of Go's threads
}

void flush_at_exit(void) {
	owner = getpid();
	atexit(at_exit);
}
