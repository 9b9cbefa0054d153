/* A client that has signal handlers and floating-point traps of its own, and both libraries. With an argument it ends in that way. */
#define _GNU_SOURCE
#include <fenv.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "model.h"
#include "weir.h"

static model m;
static volatile sig_atomic_t ticks, strays;
static sigjmp_buf after_fault;

/* It takes more stack than a goroutine has to spare. */
static void tick(int number) {
  volatile char frame[8192];
  for (size_t k = 0; k < sizeof frame; k += 8) frame[k] = number;
  ticks++;
  strays += gettid() != getpid();
}

static void fault(int number) { siglongjmp(after_fault, number); }

static void crash(void) { *(volatile int *)(uintptr_t)ticks = 0; }

static void handlers(objects o) {
  signal(SIGSEGV, fault);
  signal(SIGINT, tick);
  OK(AMGX_install_signal_handler());
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_vector_upload(o.b, N, 1, (void *)0x7000));
  char *read_only = mmap(NULL, 3 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(read_only + (2 << 20), 1 << 16, PROT_NONE);
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_vector_upload(o.x, (3 << 20) / sizeof(double), 1, read_only));
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_vector_download(o.b, read_only));
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_get_nnz(o.A, (int *)read_only));
  CHECK(weir_default_stack((weir_stack *)read_only, 0) == WEIR_INVALID);
  if (!sigsetjmp(after_fault, 1)) crash(), CHECK(!"the fault was handled");
  raise(SIGINT);
  CHECK(ticks == 1);

  signal(SIGALRM, tick);
  check_solve(o, &m, 1);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
  while (ticks < 3000) set_up_and_solve(o, &m), weir_free(weir_malloc(1, 0, NULL), 1, 0, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  CHECK(strays == 0);

  /* No thread of Go's takes a signal that the program has blocked. */
  sigset_t blocked;
  int number;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  sigprocmask(SIG_BLOCK, &blocked, NULL);
  kill(getpid(), SIGUSR1);
  check_solve(o, &m, 1);
  CHECK(sigwait(&blocked, &number) == 0 && number == SIGUSR1);
  OK(AMGX_reset_signal_handler());
}

static void traps(objects o) {
  static double infinite[N] = {INFINITY};
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  int enabled = fegetexcept();
  check_solve(o, &m, 1);
  OK(AMGX_vector_upload(o.b, N, 1, infinite));
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_solver_solve(o.solver, o.b, o.x));
  CHECK(fegetexcept() == enabled);
}

int main(int argc, char **argv) {
  const char *end = argc > 1 ? argv[1] : "";
  objects o = open_all(AMGX_mode_dDDI, CONFIG, NULL);
  build(&m, o.mode, 1, 0, NULL, 0);
  OK(AMGX_matrix_upload_all(o.A, m.n, m.nnz, 1, 1, m.row_ptrs, m.columns, &m.values, NULL));
  upload_vectors(o, &m);
  set_up_and_solve(o, &m);
  OK(AMGX_install_signal_handler());
  if (!strcmp(end, "terminate")) raise(SIGTERM);
  if (!strcmp(end, "crash")) crash();
  if (!strcmp(end, "safe_call")) AMGX_SAFE_CALL(AMGX_vector_destroy(NULL));
  if (!strcmp(end, "exception_handling")) {
    OK(AMGX_config_add_parameters(&o.config, "exception_handling=1"));
    AMGX_vector_set_zero(o.x, -1, 1);
  }
  OK(AMGX_register_print_callback(keep_text));
  handlers(o);
  traps(o);
  close_all(o);
  return failures != 0;
}
