/* twin N CONFIG: see ../main.go. */
#include <time.h>

#include "amgx_c.h"

#define DO AMGX_SAFE_CALL

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

static void complain(const char *text, int length) { fwrite(text, 1, length, stderr); }

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  int side = atoi(argv[1]), n = side * side * side, nnz = 0, iterations;
  int *row_ptrs = calloc(n + 1, sizeof(int)), *columns = calloc(n, 7 * sizeof(int));
  double *values = calloc(n, 7 * sizeof(double)), *rhs = calloc(n, sizeof(double)), *answer = calloc(n, sizeof(double));
  for (int i = 0; i < n; i++) {
    const int steps[] = {-side * side, -side, -1, 0, 1, side, side * side};
    for (int k = 0; k < 7; k++) {
      if (k != 3 && i / abs(steps[k]) % side == (k < 3 ? 0 : side - 1)) continue;
      columns[nnz] = i + steps[k];
      values[nnz++] = k == 3 ? 6 : -1;
    }
    row_ptrs[i + 1] = nnz;
    rhs[i] = 1;
  }
  AMGX_config_handle config;
  AMGX_resources_handle resources;
  AMGX_matrix_handle A;
  AMGX_vector_handle b, x;
  AMGX_solver_handle solver;
  AMGX_SOLVE_STATUS status;
  DO(AMGX_register_print_callback(complain));
  DO(AMGX_config_create(&config, argv[2]));
  DO(AMGX_resources_create_simple(&resources, config));
  DO(AMGX_matrix_create(&A, resources, AMGX_mode_hDDI));
  DO(AMGX_vector_create(&b, resources, AMGX_mode_hDDI));
  DO(AMGX_vector_create(&x, resources, AMGX_mode_hDDI));
  DO(AMGX_solver_create(&solver, resources, AMGX_mode_hDDI, config));

  double start = now();
  DO(AMGX_matrix_upload_all(A, n, nnz, 1, 1, row_ptrs, columns, values, NULL));
  DO(AMGX_solver_setup(solver, A));
  double ready = now();
  DO(AMGX_vector_upload(b, n, 1, rhs));
  DO(AMGX_vector_upload(x, n, 1, answer));
  DO(AMGX_solver_solve(solver, b, x));
  DO(AMGX_vector_download(x, answer));
  double end = now();

  DO(AMGX_solver_get_status(solver, &status));
  DO(AMGX_solver_get_iterations_number(solver, &iterations));
  printf("{\"setup_seconds\": %g, \"solve_seconds\": %g, \"iterations\": %d}\n", ready - start, end - ready, iterations);
  return status;
}
