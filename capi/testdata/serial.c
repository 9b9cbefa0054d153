/* A client of libamgxsh on one rank. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/mman.h>

#include "model.h"

static model m;

static void upload(objects o, int block, int apart) {
  build(&m, o.mode, block, apart, NULL, 0);
  OK(AMGX_matrix_upload_all(o.A, m.n, m.nnz, block, block, m.row_ptrs, m.columns, &m.values, apart ? &m.diagonal : NULL));
  upload_vectors(o, &m);
}

static int iterations_of(objects o) {
  int n;
  OK(AMGX_solver_get_iterations_number(o.solver, &n));
  return n;
}

/* The history starts at b's norms, and ends at those that a separate call computes. */
static void check_history(objects o) {
  numbers norms;
  int type = vector_type(o.mode), real = type == AMGX_double || type == AMGX_doublecomplex ? AMGX_double : AMGX_float;
  int last = iterations_of(o);
  double norm;
  OK(AMGX_solver_calculate_residual_norm(o.solver, o.A, o.b, o.x, &norms));
  for (int c = 0; c < m.block; c++) {
    double squares = 0;
    for (int i = 0; i < m.n; i++) squares += pow(cabs(get(&m.b, type, i * m.block + c)), 2);
    OK(AMGX_solver_get_iteration_residual(o.solver, 0, c, &norm));
    CHECK(fabs(norm / sqrt(squares) - 1) < 1e-6);
    OK(AMGX_solver_get_iteration_residual(o.solver, last, c, &norm));
    CHECK(norm <= 1e-5 * sqrt(squares) && fabs(creal(get(&norms, real, c)) / norm - 1) < 1e-3);
  }
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_solver_get_iteration_residual(o.solver, last + 1, 0, &norm));
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_solver_get_iteration_residual(o.solver, 0, m.block, &norm));
  CHECK(norm == -1);
}

static void check_download(objects o, int apart) {
  static model back;
  void *diagonal;
  int type = matrix_type(o.mode), area = m.block * m.block, wrong = 0, bx, by;
  OK(AMGX_matrix_get_size(o.A, &back.n, &bx, &by));
  OK(AMGX_matrix_get_nnz(o.A, &back.nnz));
  OK(AMGX_matrix_download_all(o.A, back.row_ptrs, back.columns, &back.values, &diagonal));
  CHECK(back.n == m.n && back.nnz == m.nnz && bx == m.block && by == m.block && (diagonal != NULL) == apart);
  CHECK(!memcmp(back.row_ptrs, m.row_ptrs, sizeof m.row_ptrs) && !memcmp(back.columns, m.columns, m.nnz * sizeof(int)));
  for (int k = 0; k < m.nnz * area; k++) wrong += get(&back.values, type, k) != get(&m.values, type, k);
  for (int k = 0; diagonal && k < m.n * area; k++) wrong += get(diagonal, type, k) != get(&m.diagonal, type, k);
  CHECK(wrong == 0);
  free(diagonal);
}

static void check_files(objects o, const char *writer) {
  objects other = open_all(o.mode, CONFIG, NULL);
  int n, block, nnz;
  OK(AMGX_config_add_parameters(&o.config, writer));
  OK(AMGX_write_system(o.A, o.b, NULL, scratch("system")));
  OK(AMGX_read_system(other.A, other.b, other.x, scratch("system")));
  OK(AMGX_vector_get_size(other.x, &n, &block));
  OK(AMGX_matrix_get_nnz(other.A, &nnz));
  CHECK(n == (strstr(writer, "binary") ? 0 : m.n) && block == m.block && nnz == m.nnz);
  check_product(other, &m);
  set_up_and_solve(other, &m);
  close_all(other);
}

static void every_mode(void) {
  static const AMGX_Mode modes[] = {AMGX_mode_hDDI, AMGX_mode_hDFI, AMGX_mode_hFFI, AMGX_mode_hZZI, AMGX_mode_hZCI, AMGX_mode_hCCI};
  for (int k = 0; k < 6 * 4; k++) {
    int block = k % 2 ? 3 : 1, apart = k / 2 % 2, before = failures;
    objects o = open_all(modes[k / 4] + (k % 2 == apart), CONFIG, NULL);
    upload(o, block, apart);
    check_download(o, apart);
    check_product(o, &m);
    set_up_and_solve(o, &m);
    check_history(o);
    check_files(o, "matrix_writer=matrixmarket");
    check_files(o, "matrix_writer=binary");
    check_replace(o, &m, apart);
    close_all(o);
    if (failures > before) fprintf(stderr, "in mode %#x, with blocks of %d and apart=%d\n", o.mode, block, apart);
  }
}

static void statuses(void) {
  double norm;
  objects o = open_all(AMGX_mode_dDDI, CONFIG ", s:max_iters=2, s:tolerance=1e-13, s:print_solve_stats=1, p:print_grid_stats=1", NULL);
  upload(o, 1, 0);
  CHECK(status_of(o) == AMGX_SOLVE_FAILED);
  GIVES(AMGX_RC_BAD_CONFIGURATION, AMGX_solver_solve(o.solver, o.b, o.x));
  OK(AMGX_solver_setup(o.solver, o.A));
  SAID("operator complexity");
  OK(AMGX_solver_solve(o.solver, o.b, o.x));
  SAID("Total Iterations: 2\n");
  CHECK(status_of(o) == AMGX_SOLVE_NOT_CONVERGED && iterations_of(o) == 2);
  OK(AMGX_config_add_parameters(&o.config, "config_version=2, s:max_iters=30, s:tolerance=1e-5"));
  check_solve(o, &m, 1);
  close_all(o);

  o = open_all(AMGX_mode_dDDI, "solver=BLOCK_JACOBI, monitor_residual=1, max_iters=0", NULL);
  upload(o, 1, 0);
  OK(AMGX_solver_setup(o.solver, o.A));
  OK(AMGX_solver_solve(o.solver, o.b, o.x));
  CHECK(status_of(o) == AMGX_SOLVE_NOT_CONVERGED && iterations_of(o) == 0);
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_solver_get_iteration_residual(o.solver, 0, 0, &norm));
  close_all(o);

  /* Jacobi diverges on this matrix. */
  for (int monitored = 0; monitored < 2; monitored++) {
    o = open_all(AMGX_mode_dDDI, monitored ? "solver=BLOCK_JACOBI, monitor_residual=1" : "solver=BLOCK_JACOBI, max_iters=1000", NULL);
    OK(AMGX_matrix_upload_all(o.A, 2, 4, 1, 1, (int[]){0, 2, 4}, (int[]){0, 1, 0, 1}, (double[]){1, 9, 9, 1}, NULL));
    OK(AMGX_vector_set_random(o.b, 2));
    OK(AMGX_vector_set_zero(o.x, 2, 1));
    OK(AMGX_solver_setup(o.solver, o.A));
    OK(AMGX_solver_solve(o.solver, o.b, o.x));
    CHECK(status_of(o) == (monitored ? AMGX_SOLVE_DIVERGED : AMGX_SOLVE_NOT_CONVERGED));
    close_all(o);
  }
}

/* One unmonitored cycle is a linear operator, whatever x held and however small b is. */
static void as_a_preconditioner(void) {
  double b[N], x[2][N];
  objects o = open_all(AMGX_mode_dDDI, "max_iters=1", NULL);
  upload(o, 1, 0);
  OK(AMGX_solver_setup(o.solver, o.A));
  for (int k = 0; k < 2; k++) {
    for (int i = 0; i < N; i++) b[i] = ldexp(1 + i % 3, -100 * k), x[k][i] = NAN;
    OK(AMGX_vector_upload(o.b, N, 1, b));
    OK(AMGX_vector_upload(o.x, N, 1, x[k]));
    OK(AMGX_solver_solve_with_0_initial_guess(o.solver, o.b, o.x));
    CHECK(status_of(o) != AMGX_SOLVE_FAILED && iterations_of(o) == 1);
    OK(AMGX_vector_download(o.x, x[k]));
  }
  CHECK(x[0][7] > 0 && x[0][7] == ldexp(x[1][7], 100));
  close_all(o);
}

static void lifetimes(void) {
  objects o = open_all(AMGX_mode_dDDI, CONFIG, NULL), other = open_all(AMGX_mode_dDDI, CONFIG ", memory=arena", NULL);
  upload(other, 1, 0);
  OK(AMGX_solver_setup(other.solver, other.A));
  upload(o, 1, 0);
  set_up_and_solve(o, &m);
  upload(o, 3, 1); /* another system, with no new set-up */
  check_solve(o, &m, 1);
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_solver_setup(o.solver, other.A));
  OK(AMGX_matrix_destroy(o.A));
  OK(AMGX_config_destroy(o.config));
  check_solve(o, &m, 1);

  OK(AMGX_resources_destroy(o.resources));
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_solver_solve(o.solver, o.b, o.x));
  OK(AMGX_solver_destroy(o.solver));
  OK(AMGX_vector_destroy(o.b));
  OK(AMGX_vector_destroy(o.x));
  build(&m, other.mode, 1, 0, NULL, 0);
  check_solve(other, &m, 1);
  close_all(other);

  o = open_all(AMGX_mode_dDDI, CONFIG ", memory=limit(max=4MiB) > pool", NULL);
  upload(o, 1, 0);
  GIVES(AMGX_RC_NO_MEMORY, AMGX_vector_set_zero(o.b, 1 << 20, 1));
  set_up_and_solve(o, &m);
  close_all(o);
}

static void configs(void) {
  AMGX_config_handle c = (AMGX_config_handle)printed;
  AMGX_solver_handle solver;
  AMGX_resources_handle resources;
  int rings;
  GIVES(AMGX_RC_BAD_CONFIGURATION, AMGX_config_create(&c, "max_lovels=3"));
  SAID("AMGX_config_create: ");
  CHECK(prints == 1 && c == (AMGX_config_handle)printed);
  GIVES(AMGX_RC_IO_ERROR, AMGX_config_create_from_file(&c, scratch("missing")));

  FILE *f = fopen(scratch("config"), "w");
  fputs("{\"solver\": {\"solver\": \"PCG\", \"scope\": \"s\", \"preconditioner\": {\"solver\": \"AMG\", \"scope\": \"p\"}}}", f);
  fclose(f);
  OK(AMGX_config_create_from_file_and_string(&c, scratch("config"), "config_version=2, s:store_res_history=1;"));
  OK(AMGX_config_get_default_number_of_rings(c, &rings));
  CHECK(rings == 2);
  OK(AMGX_resources_create_simple(&resources, c));
  GIVES(AMGX_RC_BAD_CONFIGURATION, AMGX_solver_create(&solver, resources, AMGX_mode_dDDI, c));
  SAID("monitor_residual");
  OK(AMGX_config_add_parameters(&c, "config_version=2, s:monitor_residual=1, p:algorithm=AGGREGATION"));
  OK(AMGX_config_get_default_number_of_rings(c, &rings));
  CHECK(rings == 1);
  GIVES(AMGX_RC_BAD_CONFIGURATION, AMGX_solver_create(&solver, resources, AMGX_mode_dDDI, c));
  SAID("selector");
  OK(AMGX_resources_destroy(resources));
  OK(AMGX_config_add_parameters(&c, "memory=pond"));
  GIVES(AMGX_RC_BAD_CONFIGURATION, AMGX_resources_create_simple(&resources, c));
  OK(AMGX_config_destroy(c));

  OK(AMGX_write_parameters_description((char *)scratch("keys"), AMGX_GET_PARAMS_DESC_JSON_TO_FILE));
  f = fopen(scratch("keys"), "r");
  printed[fread(printed, 1, sizeof printed - 1, f)] = 0;
  fclose(f);
  SAID("\"algorithm\"");
  GIVES(AMGX_RC_NOT_IMPLEMENTED, AMGX_write_parameters_description(NULL, AMGX_GET_PARAMS_DESC_TEXT_TO_FILE));
}

static void properties(void) {
  static const struct { double values[4]; int nnz, pattern, symmetric, dominant; } cases[] = {
      {{2, 1, 1, 1}, 4, 1, 1, 1}, {{2, 3, 4, 1}, 4, 1, 0, 0}, {{2, 1, 1}, 3, 0, 0, 1}};
  objects o = open_all(AMGX_mode_hDDI, "", NULL);
  for (int k = 0; k < 3; k++) {
    int pattern, symmetric, dominant;
    OK(AMGX_matrix_upload_all(o.A, 2, cases[k].nnz, 1, 1, (int[]){0, 2, cases[k].nnz}, (int[]){0, 1, 1, 0}, cases[k].values, NULL));
    OK(AMGX_matrix_check_symmetry(o.A, &pattern, &symmetric));
    OK(AMGX_matrix_check_diag_dominant(o.A, &dominant));
    CHECK(pattern == cases[k].pattern && symmetric == cases[k].symmetric && dominant == cases[k].dominant);
  }
  OK(AMGX_matrix_set_boundary_separation(o.A, 1));
  OK(AMGX_matrix_attach_coloring(o.A, (int[]){0, 1}, 2, 2));
  OK(AMGX_matrix_attach_geometry(o.A, (double[]){0, 1}, (double[]){0, 0}, NULL, 2));
  close_all(o);
}

/* Uploads copy, whether the rows are sorted or not, and coefficients may be replaced before the first use. */
static void arrays_are_the_callers(int sorted, int replaced) {
  objects o = open_all(AMGX_mode_dDDI, CONFIG, NULL);
  int row_ptrs[] = {0, 2, 3}, columns[] = {!sorted, sorted, 1};
  double values[] = {1, 2, 3}, y[2];
  OK(AMGX_matrix_upload_all(o.A, 2, 3, 1, 1, row_ptrs, columns, values, NULL));
  row_ptrs[1] = columns[0] = columns[1] = 0, values[0] = 5;
  if (replaced) OK(AMGX_matrix_replace_coefficients(o.A, 2, 3, values, NULL));
  OK(AMGX_vector_upload(o.x, 2, 1, (double[]){sorted ? 1 : 10, sorted ? 10 : 1}));
  OK(AMGX_matrix_vector_multiply(o.A, o.x, o.b));
  OK(AMGX_vector_download(o.b, y));
  CHECK(y[0] == (replaced ? 25 : 21));
  OK(AMGX_matrix_download_all(o.A, row_ptrs, columns, values, NULL));
  CHECK(row_ptrs[1] == 2 && columns[1] == sorted && values[0] == (replaced ? 5 : 1));
  close_all(o);
}

static void bad_arguments(void) {
  char *pages = mmap(NULL, 3 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *hole = pages + (1 << 16);
  mprotect(hole, 1 << 16, PROT_NONE);
  void *wild[] = {NULL, (void *)8, (void *)0xdeadbeefdeadbeef, hole, hole - 8};
  objects o = open_all(AMGX_mode_dDDI, CONFIG, NULL), stale = open_all(AMGX_mode_dDDI, "", NULL);
  close_all(stale);
  upload(o, 1, 0);
  for (int k = 0; k < 5; k++) {
    void *p = wild[k];
    GIVES(AMGX_RC_BAD_MODE, AMGX_matrix_destroy(p));
    GIVES(AMGX_RC_BAD_MODE, AMGX_solver_setup(o.solver, p));
    GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_create(&stale.A, p, o.mode));
    GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_vector_create(p, o.resources, o.mode));
    GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_vector_upload(o.b, N, 1, p));
    GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_vector_download(o.b, p));
    GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_upload_all(o.A, N, m.nnz, 1, 1, p, m.columns, &m.values, NULL));
    GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_upload_all(o.A, N, m.nnz, 1, 1, m.row_ptrs, m.columns, p, NULL));
    GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_resources_create(&stale.resources, o.config, NULL, 1, k < 4 ? p : NULL));
    GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_config_create(&stale.config, k < 4 ? p : NULL));
  }
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_vector_download(o.b, pages)); /* read-only */
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_upload_all(o.A, N, 3 << 14, 1, 1, m.row_ptrs, (int *)pages, &m.values, NULL)); /* over the hole */
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_free_system_maps_one_ring(m.row_ptrs, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
  GIVES(AMGX_RC_BAD_MODE, AMGX_vector_destroy(stale.x));
  GIVES(AMGX_RC_BAD_MODE, AMGX_vector_set_zero((AMGX_vector_handle)o.A, 1, 1));
  GIVES(AMGX_RC_BAD_MODE, AMGX_vector_create(&stale.x, o.resources, AMGX_mode_hIDI));
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_vector_set_zero(o.x, -1, 1));
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_upload_all(o.A, 1, 1, 1, 1, (int[]){1, 2}, (int[]){1}, (double[]){1}, NULL));
  GIVES(AMGX_RC_IO_ERROR, AMGX_read_system(o.A, o.b, o.x, scratch("config")));
  set_up_and_solve(o, &m); /* nothing has changed */
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_replace_coefficients(o.A, N, m.nnz - 1, &m.values, NULL));
  put(&m.values, AMGX_double, 5, NAN);
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_replace_coefficients(o.A, N, m.nnz, &m.values, NULL));
  check_solve(o, &m, 1);
  OK(AMGX_vector_set_zero(o.x, N - 1, 1));
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_solver_solve(o.solver, o.b, o.x));
  CHECK(status_of(o) == AMGX_SOLVE_FAILED);

  /* These can be uploaded, but are no systems. */
  OK(AMGX_matrix_upload_all(o.A, 3, 1, 1, 1, (int[]){0, 0, 0, 0}, (int[]){2}, (double[]){0}, NULL));
  OK(AMGX_matrix_upload_all(o.A, 1, 2, 1, 1, (int[]){0, 2}, (int[]){0, 1}, (double[]){1, 1}, NULL));
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_solver_setup(o.solver, o.A));
  OK(AMGX_matrix_upload_all(o.A, 1, 1, 2, 1, (int[]){0, 1}, (int[]){0}, (double[]){1, 1}, NULL));
  GIVES(AMGX_RC_NOT_SUPPORTED_BLOCKSIZE, AMGX_solver_setup(o.solver, o.A));
  close_all(o);
  munmap(pages, 3 << 16);
}

static void *solve_poisson(void *result) {
  AMGX_config_handle config;
  objects o;
  AMGX_SAFE_CALL(AMGX_config_create(&config, CONFIG));
  AMGX_SAFE_CALL(AMGX_resources_create_simple(&o.resources, config));
  AMGX_SAFE_CALL(AMGX_matrix_create(&o.A, o.resources, AMGX_mode_hDDI));
  AMGX_SAFE_CALL(AMGX_vector_create(&o.b, o.resources, AMGX_mode_hDDI));
  AMGX_SAFE_CALL(AMGX_vector_create(&o.x, o.resources, AMGX_mode_hDDI));
  AMGX_SAFE_CALL(AMGX_solver_create(&o.solver, o.resources, AMGX_mode_hDDI, config));
  AMGX_SAFE_CALL(AMGX_generate_distributed_poisson_7pt(o.A, o.b, o.x, 1, 1, 8, 9, 10, 1, 1, 1));
  AMGX_SAFE_CALL(AMGX_solver_setup(o.solver, o.A));
  AMGX_SAFE_CALL(AMGX_solver_solve(o.solver, o.b, o.x));
  AMGX_SAFE_CALL(AMGX_vector_download(o.x, result));
  AMGX_SAFE_CALL(AMGX_resources_destroy(o.resources));
  return NULL;
}

static void threads(void) {
  static double x[4][720];
  pthread_t ids[4];
  for (int k = 0; k < 4; k++) pthread_create(&ids[k], NULL, solve_poisson, x[k]);
  for (int k = 0; k < 4; k++) pthread_join(ids[k], NULL);
  for (int k = 1; k < 4; k++) CHECK(x[0][0] > 0 && !memcmp(x[0], x[k], sizeof x[0]));
}

int main(void) {
  char text[8], *version, *date, *time;
  int major, minor;
  OK(AMGX_solver_register_print_callback(keep_text));
  OK(AMGX_initialize());
  SAID("AMGX version 2.5.0");
  OK(AMGX_initialize_plugins());
  OK(AMGX_get_api_version(&major, &minor));
  OK(AMGX_get_build_info_strings(&version, &date, &time));
  OK(AMGX_get_error_string(AMGX_RC_INTERNAL, text, sizeof text));
  CHECK(major == 1 && minor == 0 && strstr(version, "Weir") && !strcmp(text, "Interna"));
  OK(AMGX_pin_memory(text, sizeof text));
  OK(AMGX_unpin_memory(text));
  every_mode();
  statuses();
  as_a_preconditioner();
  lifetimes();
  configs();
  properties();
  for (int k = 0; k < 4; k++) arrays_are_the_callers(k / 2, k % 2);
  bad_arguments();
  threads();
  OK(AMGX_finalize_plugins());
  OK(AMGX_finalize());
  OK(AMGX_register_print_callback(NULL));
  return failures != 0;
}
