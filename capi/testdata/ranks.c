/* A client of libamgxsh on three ranks, which calls plain MPI_Init as most do. */
#include <mpi.h>

#include "model.h"

static MPI_Comm world;
static int rank, scattered[N], ranges[N], starts[] = {0, 120, 120, N}; /* rank 1 has no range */
static model m;

static const int64_t *wide(const int *v, int n, int64_t *room) {
  for (int k = 0; k < n; k++) room[k] = v[k];
  return room;
}

static void check_all(objects o, int apart) {
  upload_vectors(o, &m);
  check_product(o, &m);
  set_up_and_solve(o, &m);
  check_replace(o, &m, apart);
}

static void global_uploads(AMGX_Mode mode, int block, int apart) {
  int64_t columns[3 * N], offsets[4];
  objects o = open_all(mode, CONFIG, &world);
  const void *diagonal = apart ? &m.diagonal : NULL;
  build(&m, mode, block, apart, scattered, rank);
  OK(AMGX_matrix_upload_all_global(o.A, N, m.n, m.nnz, block, block, m.row_ptrs, wide(m.columns, m.nnz, columns), &m.values, diagonal, 2, 2, scattered));
  check_all(o, apart);
  build(&m, mode, block, apart, ranges, rank);
  OK(AMGX_matrix_upload_all_global_32(o.A, N, m.n, m.nnz, block, block, m.row_ptrs, m.columns, &m.values, diagonal, 1, 1, NULL));
  check_all(o, apart);

  for (int narrow = 0; narrow < 2; narrow++) {
    AMGX_distribution_handle d;
    build(&m, mode, block, apart, ranges, rank);
    const void *given = narrow ? (const void *)m.columns : wide(m.columns, m.nnz, columns);
    OK(AMGX_distribution_create(&d, narrow ? o.config : NULL));
    GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_upload_distributed(o.A, N, m.n, m.nnz, block, block, m.row_ptrs, given, &m.values, diagonal, d));
    OK(AMGX_distribution_set_32bit_colindices(d, narrow));
    OK(AMGX_distribution_set_partition_data(d, AMGX_DIST_PARTITION_OFFSETS, narrow ? (const void *)starts : wide(starts, 4, offsets)));
    OK(AMGX_matrix_upload_distributed(o.A, N, m.n, m.nnz, block, block, m.row_ptrs, given, &m.values, diagonal, d));
    OK(AMGX_distribution_destroy(d));
    check_product(o, &m);
  }
  close_all(o);
}

/* Ranks 0 and 2 share one link of the chain, and rank 1 has no neighbour. */
static void flat_maps(void) {
  objects o = open_all(AMGX_mode_dDDI, CONFIG, &world);
  int back[3 * N], other = 2 - rank, ptrs[] = {0, 1};
  build(&m, o.mode, 2, 0, ranges, rank);
  int edge = rank == 0 ? m.n - 1 : 0, halo = m.n;
  for (int k = 0; k < m.nnz; k++) m.columns[k] = ranges[m.columns[k]] == rank ? m.columns[k] - starts[rank] : halo;
  GIVES(AMGX_RC_NOT_IMPLEMENTED, AMGX_matrix_comm_from_maps(o.A, 1, 2, rank != 1, &other, ptrs, &edge, ptrs, &halo));
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_comm_from_maps(o.A, 1, 1, rank == 0, &other, ptrs, &edge, ptrs, &halo));
  OK(AMGX_matrix_comm_from_maps(o.A, 1, 1, rank != 1, &other, ptrs, &edge, ptrs, &halo));
  OK(AMGX_matrix_upload_all(o.A, m.n, m.nnz, 2, 2, m.row_ptrs, m.columns, &m.values, NULL));
  check_all(o, 0);
  OK(AMGX_matrix_download_all(o.A, m.row_ptrs, back, &m.values, NULL));
  CHECK(!memcmp(back, m.columns, m.nnz * sizeof(int)));
  close_all(o);
}

static void files(AMGX_Mode mode, int block, int apart, const char *config) {
  objects o = open_all(mode, config, &world);
  const char *path = scratch("ranks.system");
  build(&m, mode, block, apart, scattered, rank);
  OK(AMGX_matrix_upload_all_global_32(o.A, N, m.n, m.nnz, block, block, m.row_ptrs, m.columns, &m.values, apart ? &m.diagonal : NULL, 1, 1, scattered));
  upload_vectors(o, &m);
  OK(AMGX_write_system_distributed(o.A, o.b, o.x, path, 1, 3, NULL, N, scattered));

  /* Each rank solves the whole by itself, and then its share of another partition. */
  build(&m, mode, block, apart, NULL, 0);
  OK(AMGX_read_system(o.A, o.b, o.x, path));
  set_up_and_solve(o, &m);
  build(&m, mode, block, apart, ranges, rank);
  OK(AMGX_read_system_distributed(o.A, o.b, o.x, path, 1, 3, NULL, N, ranges));
  set_up_and_solve(o, &m);

  int n, nnz, bx, by, count, *row_ptrs, *local, *neighbours, *send_sizes, **send_maps, *recv_sizes, **recv_maps;
  void *global, *values, *diagonal, *b, *x;
  build(&m, mode, block, apart, scattered, rank);
  OK(AMGX_read_system_global(&n, &nnz, &bx, &by, &row_ptrs, &global, &values, &diagonal, &b, &x, o.resources, mode, path, 1, 3, NULL, N, scattered));
  CHECK(n == m.n && nnz == m.nnz && bx == block && (diagonal != NULL) == apart);
  OK(AMGX_matrix_upload_all_global(o.A, N, n, nnz, bx, by, row_ptrs, global, values, diagonal, 1, 1, scattered));
  check_product(o, &m);
  OK(AMGX_free_system_maps_one_ring(row_ptrs, global, values, diagonal, b, x, 0, NULL, NULL, NULL, NULL, NULL));

  OK(AMGX_read_system_maps_one_ring(&n, &nnz, &bx, &by, &row_ptrs, &local, &values, &diagonal, &b, &x, &count, &neighbours, &send_sizes,
                                    &send_maps, &recv_sizes, &recv_maps, o.resources, mode, path, 1, 3, NULL, N, scattered));
  OK(AMGX_matrix_comm_from_maps_one_ring(o.A, 1, count, neighbours, send_sizes, (const int **)send_maps, recv_sizes, (const int **)recv_maps));
  OK(AMGX_matrix_upload_all(o.A, n, nnz, bx, by, row_ptrs, local, values, diagonal));
  OK(AMGX_vector_upload(o.b, n, bx, b));
  OK(AMGX_vector_upload(o.x, n, bx, x));
  OK(AMGX_free_system_maps_one_ring(row_ptrs, local, values, diagonal, b, x, count, neighbours, send_sizes, send_maps, recv_sizes, recv_maps));
  set_up_and_solve(o, &m);
  close_all(o);
}

/* A·1 is the number of a point's neighbours that lie outside the grid, so it sums to the grid's surface. */
static void poisson(void) {
  objects o = open_all(AMGX_mode_dDDI, CONFIG, &world);
  double y[4 * 3 * 5], sum = 0;
  int pattern, symmetric;
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_generate_distributed_poisson_7pt(o.A, o.b, o.x, 1, 1, 4, 3, 5, 2, 2, 1));
  OK(AMGX_generate_distributed_poisson_7pt(o.A, o.b, o.x, 1, 1, 4, 3, 5, 1, 3, 1));
  OK(AMGX_matrix_check_symmetry(o.A, &pattern, &symmetric));
  OK(AMGX_matrix_vector_multiply(o.A, o.x, o.b));
  OK(AMGX_vector_download(o.b, y));
  for (int i = 0; i < 4 * 3 * 5; i++) sum += y[i];
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, world);
  CHECK(pattern && symmetric && sum == 2 * (4 * 9 + 9 * 5 + 5 * 4));
  close_all(o);
}

/* One rank's mistake is every rank's return code, and leaves all usable. */
static void mistakes(void) {
  objects o = open_all(AMGX_mode_dDDI, CONFIG, &world);
  build(&m, o.mode, 1, 0, scattered, rank);
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_upload_all_global_32(o.A, N, m.n, m.nnz, 1, 1, m.row_ptrs, rank == 1 ? NULL : m.columns, &m.values, NULL, 1, 1, scattered));
  SAID("rank 1");
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_matrix_upload_all_global_32(o.A, N, m.n, m.nnz, 1, 1, m.row_ptrs, m.columns, &m.values, NULL, 1, 1, ranges));
  GIVES(AMGX_RC_IO_ERROR, AMGX_read_system_distributed(o.A, o.b, o.x, scratch(rank == 2 ? "missing" : "ranks.system"), 1, 3, NULL, 0, NULL));
  OK(AMGX_matrix_upload_all_global_32(o.A, N, m.n, m.nnz, 1, 1, m.row_ptrs, m.columns, &m.values, NULL, 1, 1, scattered));
  upload_vectors(o, &m);
  OK(AMGX_solver_setup(o.solver, o.A));
  GIVES(AMGX_RC_BAD_MODE, AMGX_solver_solve(o.solver, rank == 0 ? NULL : o.b, o.x));
  check_solve(o, &m, 1);
  MPI_Comm none = MPI_COMM_NULL;
  AMGX_resources_handle unmade;
  GIVES(AMGX_RC_BAD_PARAMETERS, AMGX_resources_create(&unmade, o.config, &none, 1, (int[]){0}));
  close_all(o);
}

/* Ranks 0 and 1 share one handle, and ranks 1 and 2 another. Either is destroyed while the other goes on. */
static void overlapping(int first_to_go) {
  static model shares[2];
  objects o[2];
  int in[] = {rank <= 1, rank >= 1}, halves[N];
  for (int i = 0; i < N; i++) halves[i] = i >= N / 2;
  for (int k = 0; k < 2; k++) {
    MPI_Comm pair;
    MPI_Comm_split(world, in[k] ? 0 : MPI_UNDEFINED, rank, &pair);
    if (!in[k]) continue;
    model *s = &shares[k];
    o[k] = open_all(AMGX_mode_dDDI, k ? CONFIG ", memory=arena" : CONFIG ", memory=limit(max=16MiB) > pool", &pair);
    PMPI_Comm_free(&pair); /* which mpiwatch.c is not to count */
    build(s, o[k].mode, 1 + k, 0, halves, rank - k);
    OK(AMGX_matrix_upload_all_global_32(o[k].A, N, s->n, s->nnz, 1 + k, 1 + k, s->row_ptrs, s->columns, &s->values, NULL, 1, 1, NULL));
    upload_vectors(o[k], s);
    set_up_and_solve(o[k], s);
  }
  int stays = 1 - first_to_go;
  if (in[first_to_go]) close_all(o[first_to_go]);
  if (!in[stays]) return;
  check_solve(o[stays], &shares[stays], 1);
  check_replace(o[stays], &shares[stays], 0);
  close_all(o[stays]);
}

int main(void) {
  MPI_Init(NULL, NULL);
  world = MPI_COMM_WORLD;
  MPI_Comm_rank(world, &rank);
  for (int i = 0; i < N; i++) scattered[i] = i / 7 * 5 % 3, ranges[i] = i < starts[1] ? 0 : 2;
  OK(AMGX_register_print_callback(keep_text));
  OK(AMGX_initialize());
  CHECK(prints == (rank == 0));
  global_uploads(AMGX_mode_dDDI, 1, 0);
  global_uploads(AMGX_mode_hZCI, 2, 1);
  flat_maps();
  files(AMGX_mode_dZZI, 3, 1, CONFIG);
  files(AMGX_mode_dFFI, 1, 0, CONFIG ", matrix_writer=binary");
  poisson();
  mistakes();
  overlapping(0);
  overlapping(1);
  OK(AMGX_finalize());
  MPI_Finalize();
  return failures != 0;
}
