/* Linked into a client, this stands between libamgxsh and MPI. It ends the process if a call comes from any
 * thread but the main one, or if a duplicate of a communicator is never freed. The test defines CALLS as a
 * WATCH of each function that the library imports. All of those take at most eight integers or pointers. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long calls, communicators;

static void note(const char *name) {
  if (gettid() != getpid()) fprintf(stderr, "%s was called on another thread\n", name), abort();
  calls++;
  communicators += !strcmp(name, "MPI_Comm_idup") - !strcmp(name, "MPI_Comm_free");
}

#define WATCH(name)                                                           \
  long P##name(long, long, long, long, long, long, long, long);               \
  long name(long a, long b, long c, long d, long e, long f, long g, long h) { \
    note(#name);                                                              \
    return P##name(a, b, c, d, e, f, g, h);                                   \
  }
CALLS

__attribute__((destructor)) static void report(void) {
  if (communicators != 0) fprintf(stderr, "%ld duplicates were not freed\n", communicators), abort();
  printf("watched %ld calls\n", calls);
}
