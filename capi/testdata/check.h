/* What the C clients share. A failed check is printed and counted, and main returns the count. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int failures;
static char printed[1 << 14]; /* by the library, since the last look */
static int prints;

#define CHECK(condition) \
  ((condition) ? (void)0 : (void)(failures++, fprintf(stderr, "%s:%d: failed: %s\n%s", __FILE__, __LINE__, #condition, printed)))
#define GIVES(code, call) (printed[0] = 0, prints = 0, CHECK((call) == (code)))
#define OK(call) GIVES(0, call)
#define SAID(text) CHECK(strstr(printed, text) != NULL)

static inline void keep_text(const char *text, int length) {
  CHECK(length == (int)strlen(text));
  strncat(printed, text, sizeof printed - strlen(printed) - 1);
  prints++;
}

/* A file in the folder that the test provides. */
static inline const char *scratch(const char *name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("SCRATCH"), name);
  return path;
}
