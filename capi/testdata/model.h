/* A model system in any mode and block size: a chain of nodes, whose blocks are not symmetric. */
#include <complex.h>

#include "amgx_c.h"
#include "check.h"

enum { N = 200, MOST_BLOCK = 3, MOST_VALUES = 3 * N * MOST_BLOCK * MOST_BLOCK };

#define CONFIG                                                                                                  \
  "config_version=2, solver(s)=FGMRES, s:monitor_residual=1, s:store_res_history=1, s:convergence=RELATIVE_INI," \
  "s:tolerance=1e-5, s:preconditioner(p)=AMG, p:algorithm=AGGREGATION, p:selector=SIZE_2, p:max_iters=1,"        \
  "p:dense_lu_num_rows=30, p:structure_reuse_levels=-1"

typedef struct { double complex room[MOST_VALUES]; } numbers;

static inline int vector_type(AMGX_Mode mode) { return AMGX_GET_MODE_VAL(AMGX_VecPrecision, mode); }
static inline int matrix_type(AMGX_Mode mode) { return AMGX_GET_MODE_VAL(AMGX_MatPrecision, mode); }
static inline int is_complex(AMGX_Mode mode) { return vector_type(mode) >= AMGX_vecDoubleComplex; }

static inline void put(void *array, int type, int k, double complex v) {
  if (type == AMGX_double) ((double *)array)[k] = creal(v);
  if (type == AMGX_float) ((float *)array)[k] = creal(v);
  if (type == AMGX_doublecomplex) ((double complex *)array)[k] = v;
  if (type == AMGX_complex) ((float complex *)array)[k] = v;
}

static inline double complex get(const void *array, int type, int k) {
  return type == AMGX_double          ? ((const double *)array)[k]
         : type == AMGX_float         ? ((const float *)array)[k]
         : type == AMGX_doublecomplex ? ((const double complex *)array)[k]
                                      : ((const float complex *)array)[k];
}

/* Entry (r, c) of block (i, j), which a float holds exactly. */
static inline double complex entry(AMGX_Mode mode, int i, int j, int r, int c) {
  if (i != j) return r == c ? (j > i ? -1 : -0.75) : 0;
  return r == c ? 3 + i % 3 + (is_complex(mode) ? 0.5 * I : 0) : r < c ? 0.25 : -0.125;
}

static inline double complex answer(AMGX_Mode mode, int i, int r) { return 1 + i % 7 + r + (is_complex(mode) ? i % 2 * I : 0); }

typedef struct {
  int n, nnz, block, row_ptrs[N + 1], columns[3 * N], nodes[N];
  numbers values, diagonal, b;
} model;

/* Builds the rows of the nodes that owners gives to rank, or of all. The columns are global, and fall. */
static inline void build(model *m, AMGX_Mode mode, int block, int apart, const int *owners, int rank) {
  m->n = m->nnz = m->row_ptrs[0] = 0, m->block = block;
  for (int i = 0; i < N; i++) {
    if (owners && owners[i] != rank) continue;
    double complex sums[MOST_BLOCK] = {0};
    for (int j = i + 1; j >= i - 1; j--) {
      if (j < 0 || j >= N) continue;
      int aside = apart && j == i, at = aside ? m->n : m->nnz;
      if (!aside) m->columns[m->nnz++] = j;
      for (int k = 0; k < block * block; k++) {
        double complex v = entry(mode, i, j, k / block, k % block);
        put(aside ? &m->diagonal : &m->values, matrix_type(mode), at * block * block + k, v);
        sums[k / block] += v * answer(mode, j, k % block);
      }
    }
    for (int r = 0; r < block; r++) put(&m->b, vector_type(mode), m->n * block + r, sums[r]);
    m->nodes[m->n++] = i;
    m->row_ptrs[m->n] = m->nnz;
  }
}

typedef struct {
  AMGX_Mode mode;
  AMGX_config_handle config;
  AMGX_resources_handle resources;
  AMGX_matrix_handle A;
  AMGX_vector_handle b, x;
  AMGX_solver_handle solver;
} objects;

static inline objects open_all(AMGX_Mode mode, const char *config, void *comm) {
  objects o = {.mode = mode};
  int device = 0;
  OK(AMGX_config_create(&o.config, config));
  OK(AMGX_resources_create(&o.resources, o.config, comm, 1, &device));
  OK(AMGX_matrix_create(&o.A, o.resources, mode));
  OK(AMGX_vector_create(&o.b, o.resources, mode));
  OK(AMGX_vector_create(&o.x, o.resources, mode));
  OK(AMGX_solver_create(&o.solver, o.resources, mode, o.config));
  return o;
}

/* Destroying the resources fails if their pool has a live block. */
static inline void close_all(objects o) {
  OK(AMGX_solver_destroy(o.solver));
  OK(AMGX_vector_destroy(o.x));
  OK(AMGX_vector_destroy(o.b));
  OK(AMGX_matrix_destroy(o.A));
  OK(AMGX_resources_destroy(o.resources));
  OK(AMGX_config_destroy(o.config));
}

static inline void upload_vectors(objects o, const model *m) {
  OK(AMGX_vector_bind(o.b, o.A));
  OK(AMGX_vector_upload(o.b, m->n, m->block, &m->b));
  OK(AMGX_vector_set_zero(o.x, m->n, m->block));
}

static inline int status_of(objects o) {
  AMGX_SOLVE_STATUS status;
  OK(AMGX_solver_get_status(o.solver, &status));
  return status;
}

/* Solves, and holds x to the model's answer times scale. */
static inline void check_solve(objects o, const model *m, double scale) {
  numbers x;
  OK(AMGX_solver_solve_with_0_initial_guess(o.solver, o.b, o.x));
  CHECK(status_of(o) == AMGX_SOLVE_SUCCESS);
  OK(AMGX_vector_download(o.x, &x));
  int wrong = 0;
  for (int k = 0; k < m->n * m->block; k++)
    wrong += !(cabs(get(&x, vector_type(o.mode), k) - scale * answer(o.mode, m->nodes[k / m->block], k % m->block)) < 1e-2);
  CHECK(wrong == 0);
}

static inline void set_up_and_solve(objects o, const model *m) {
  OK(AMGX_solver_setup(o.solver, o.A));
  check_solve(o, m, 1);
}

/* Holds A times the model's answer to its b, which is exact. It changes x. */
static inline void check_product(objects o, const model *m) {
  numbers x;
  for (int k = 0; k < m->n * m->block; k++) put(&x, vector_type(o.mode), k, answer(o.mode, m->nodes[k / m->block], k % m->block));
  OK(AMGX_vector_upload(o.x, m->n, m->block, &x));
  OK(AMGX_matrix_vector_multiply(o.A, o.x, o.x));
  OK(AMGX_vector_download(o.x, &x));
  int wrong = 0;
  for (int k = 0; k < m->n * m->block; k++) wrong += get(&x, vector_type(o.mode), k) != get(&m->b, vector_type(o.mode), k);
  CHECK(wrong == 0);
}

/* Scales the coefficients, which changes the answer at once, and after a new set-up too. */
static inline void check_replace(objects o, model *m, int apart) {
  int type = matrix_type(o.mode), area = m->block * m->block;
  for (int k = 0; k < m->nnz * area; k++) put(&m->values, type, k, 1.25 * get(&m->values, type, k));
  for (int k = 0; apart && k < m->n * area; k++) put(&m->diagonal, type, k, 1.25 * get(&m->diagonal, type, k));
  OK(AMGX_matrix_replace_coefficients(o.A, m->n, m->nnz, &m->values, NULL));
  OK(AMGX_matrix_replace_coefficients(o.A, m->n, m->nnz, NULL, apart ? &m->diagonal : NULL));
  check_solve(o, m, 0.8);
  OK(AMGX_solver_resetup(o.solver, o.A));
  check_solve(o, m, 0.8);
}
