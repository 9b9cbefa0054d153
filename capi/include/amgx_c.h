/* The C API of AmgX 2.5, as Weir's libamgxsh provides it. Weir's docs/c.md says where the two differ.
 *
 * Sizes and indices count blocks, from 0. A void* array has the element type that the mode
 * gives. Uploads copy. A call that fails prints why, through the print callback. */
#ifndef WEIR_AMGX_C_H
#define WEIR_AMGX_C_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "amgx_config.h"

#ifdef __cplusplus
extern "C" {
#endif

#ifndef AMGX_API
#define AMGX_API
#endif

typedef enum {
  AMGX_RC_OK,
  AMGX_RC_BAD_PARAMETERS,
  AMGX_RC_UNKNOWN,
  AMGX_RC_NOT_SUPPORTED_TARGET,
  AMGX_RC_NOT_SUPPORTED_BLOCKSIZE,
  AMGX_RC_CUDA_FAILURE,
  AMGX_RC_THRUST_FAILURE,
  AMGX_RC_NO_MEMORY,
  AMGX_RC_IO_ERROR,
  AMGX_RC_BAD_MODE, /* also an unknown matrix, vector or solver */
  AMGX_RC_CORE,
  AMGX_RC_PLUGIN,
  AMGX_RC_BAD_CONFIGURATION,
  AMGX_RC_NOT_IMPLEMENTED,
  AMGX_RC_LICENSE_NOT_FOUND,
  AMGX_RC_INTERNAL
} AMGX_RC;

typedef enum { AMGX_SOLVE_SUCCESS, AMGX_SOLVE_FAILED, AMGX_SOLVE_DIVERGED, AMGX_SOLVE_NOT_CONVERGED } AMGX_SOLVE_STATUS;

typedef enum { AMGX_DIST_PARTITION_VECTOR, AMGX_DIST_PARTITION_OFFSETS } AMGX_DIST_PARTITION_INFO;

typedef enum {
  AMGX_GET_PARAMS_DESC_JSON_TO_FILE, /* the only one that is implemented */
  AMGX_GET_PARAMS_DESC_JSON_TO_STRING,
  AMGX_GET_PARAMS_DESC_TEXT_TO_FILE,
  AMGX_GET_PARAMS_DESC_TEXT_TO_STRING
} AMGX_GET_PARAMS_DESC_FLAG;

typedef struct AMGX_config_handle_struct *AMGX_config_handle;
typedef struct AMGX_resources_handle_struct *AMGX_resources_handle;
typedef struct AMGX_matrix_handle_struct *AMGX_matrix_handle;
typedef struct AMGX_vector_handle_struct *AMGX_vector_handle;
typedef struct AMGX_solver_handle_struct *AMGX_solver_handle;
typedef struct AMGX_distribution_handle_struct *AMGX_distribution_handle;

/* text ends in NUL, and has its own newlines. It is called on the thread that called the library. */
typedef void (*AMGX_print_callback)(const char *text, int length);

/* Ends the program if the call fails. Programs write it with and without a semicolon. */
#define AMGX_SAFE_CALL(call)                                             \
  {                                                                      \
    AMGX_RC amgx_code_ = (call);                                         \
    if (amgx_code_ != AMGX_RC_OK) {                                      \
      char amgx_text_[128];                                              \
      AMGX_get_error_string(amgx_code_, amgx_text_, sizeof amgx_text_);  \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, amgx_text_);    \
      AMGX_abort(NULL, 1);                                               \
    }                                                                    \
  }

/* The process */

AMGX_RC AMGX_initialize(void);
AMGX_RC AMGX_finalize(void);
AMGX_RC AMGX_initialize_plugins(void);
AMGX_RC AMGX_finalize_plugins(void);
AMGX_RC AMGX_get_api_version(int *major, int *minor);
AMGX_RC AMGX_get_build_info_strings(char **version, char **date, char **time);
AMGX_RC AMGX_get_error_string(AMGX_RC code, char *text, int room);
/* Calls MPI_Abort if MPI is running, and otherwise exit. resources may be NULL. */
void AMGX_abort(AMGX_resources_handle resources, int code);
AMGX_RC AMGX_pin_memory(void *memory, unsigned int bytes);
AMGX_RC AMGX_unpin_memory(void *memory);
AMGX_RC AMGX_install_signal_handler(void);
AMGX_RC AMGX_reset_signal_handler(void);
AMGX_RC AMGX_register_print_callback(AMGX_print_callback callback);
AMGX_RC AMGX_solver_register_print_callback(AMGX_print_callback callback);
AMGX_RC AMGX_write_parameters_description(char *path, AMGX_GET_PARAMS_DESC_FLAG flag);

/* Configs. These calls check syntax and keys; AMGX_solver_create checks the methods. */

AMGX_RC AMGX_config_create(AMGX_config_handle *config, const char *text);
AMGX_RC AMGX_config_create_from_file(AMGX_config_handle *config, const char *path);
AMGX_RC AMGX_config_create_from_file_and_string(AMGX_config_handle *config, const char *path, const char *text);
AMGX_RC AMGX_config_add_parameters(AMGX_config_handle *config, const char *text);
AMGX_RC AMGX_config_get_default_number_of_rings(AMGX_config_handle config, int *rings);
AMGX_RC AMGX_config_destroy(AMGX_config_handle config);

/* Resources. Each has its own memory and communicator. comm is an MPI_Comm*, or NULL. */

AMGX_RC AMGX_resources_create(AMGX_resources_handle *resources, AMGX_config_handle config, void *comm,
                              int device_count, const int *devices);
AMGX_RC AMGX_resources_create_simple(AMGX_resources_handle *resources, AMGX_config_handle config);
AMGX_RC AMGX_resources_destroy(AMGX_resources_handle resources);

/* Matrices, in block CSR with each block by rows. diagonal, unless NULL, has the n
 * diagonal blocks, which the other arrays and nnz then leave out. */

AMGX_RC AMGX_matrix_create(AMGX_matrix_handle *A, AMGX_resources_handle resources, AMGX_Mode mode);
AMGX_RC AMGX_matrix_destroy(AMGX_matrix_handle A);
AMGX_RC AMGX_matrix_upload_all(AMGX_matrix_handle A, int n, int nnz, int block_x, int block_y, const int *row_ptrs,
                               const int *columns, const void *values, const void *diagonal);
/* A NULL array leaves that part as it is. */
AMGX_RC AMGX_matrix_replace_coefficients(AMGX_matrix_handle A, int n, int nnz, const void *values, const void *diagonal);
AMGX_RC AMGX_matrix_get_size(AMGX_matrix_handle A, int *n, int *block_x, int *block_y);
AMGX_RC AMGX_matrix_get_nnz(AMGX_matrix_handle A, int *nnz);
/* *diagonal becomes NULL, or memory for the caller to free(). */
AMGX_RC AMGX_matrix_download_all(AMGX_matrix_handle A, int *row_ptrs, int *columns, void *values, void **diagonal);
AMGX_RC AMGX_matrix_vector_multiply(AMGX_matrix_handle A, AMGX_vector_handle x, AMGX_vector_handle y);
AMGX_RC AMGX_matrix_check_symmetry(AMGX_matrix_handle A, int *structurally_symmetric, int *symmetric);
AMGX_RC AMGX_matrix_check_diag_dominant(AMGX_matrix_handle A, int *dominant);
AMGX_RC AMGX_matrix_set_boundary_separation(AMGX_matrix_handle A, int separate);
AMGX_RC AMGX_matrix_attach_coloring(AMGX_matrix_handle A, int *colours, int n, int colour_count);
AMGX_RC AMGX_matrix_attach_geometry(AMGX_matrix_handle A, double *x, double *y, double *z, int n);

/* Vectors of n blocks. Uploading and setting resize them. */

AMGX_RC AMGX_vector_create(AMGX_vector_handle *v, AMGX_resources_handle resources, AMGX_Mode mode);
AMGX_RC AMGX_vector_destroy(AMGX_vector_handle v);
AMGX_RC AMGX_vector_upload(AMGX_vector_handle v, int n, int block, const void *values);
AMGX_RC AMGX_vector_set_zero(AMGX_vector_handle v, int n, int block);
AMGX_RC AMGX_vector_set_random(AMGX_vector_handle v, int n);
AMGX_RC AMGX_vector_download(AMGX_vector_handle v, void *values);
AMGX_RC AMGX_vector_get_size(AMGX_vector_handle v, int *n, int *block);
AMGX_RC AMGX_vector_bind(AMGX_vector_handle v, AMGX_matrix_handle A);

/* Solvers. A solve that does not converge returns AMGX_RC_OK: ask for its status. */

AMGX_RC AMGX_solver_create(AMGX_solver_handle *solver, AMGX_resources_handle resources, AMGX_Mode mode,
                           AMGX_config_handle config);
AMGX_RC AMGX_solver_destroy(AMGX_solver_handle solver);
AMGX_RC AMGX_solver_setup(AMGX_solver_handle solver, AMGX_matrix_handle A);
AMGX_RC AMGX_solver_resetup(AMGX_solver_handle solver, AMGX_matrix_handle A);
AMGX_RC AMGX_solver_solve(AMGX_solver_handle solver, AMGX_vector_handle b, AMGX_vector_handle x);
AMGX_RC AMGX_solver_solve_with_0_initial_guess(AMGX_solver_handle solver, AMGX_vector_handle b, AMGX_vector_handle x);
AMGX_RC AMGX_solver_get_status(AMGX_solver_handle solver, AMGX_SOLVE_STATUS *status);
AMGX_RC AMGX_solver_get_iterations_number(AMGX_solver_handle solver, int *iterations);
/* Needs store_res_history=1. Iteration 0 is the guess. */
AMGX_RC AMGX_solver_get_iteration_residual(AMGX_solver_handle solver, int iteration, int component, double *norm);
/* Writes a real norm, in the vectors' precision, for each component of a block, or one under use_scalar_norm=1. */
AMGX_RC AMGX_solver_calculate_residual_norm(AMGX_solver_handle solver, AMGX_matrix_handle A, AMGX_vector_handle b,
                                            AMGX_vector_handle x, void *norms);

/* Distributed matrices. Every rank makes the uploads, with its own rows. A partition
 * vector has the rank that owns each row; NULL means ranges in order of rank. */

AMGX_RC AMGX_distribution_create(AMGX_distribution_handle *distribution, AMGX_config_handle config);
AMGX_RC AMGX_distribution_destroy(AMGX_distribution_handle distribution);
/* data must last through the upload. Offsets are one more than the ranks, and as wide as the columns. */
AMGX_RC AMGX_distribution_set_partition_data(AMGX_distribution_handle distribution, AMGX_DIST_PARTITION_INFO kind,
                                             const void *data);
AMGX_RC AMGX_distribution_set_32bit_colindices(AMGX_distribution_handle distribution, int narrow);
AMGX_RC AMGX_matrix_upload_distributed(AMGX_matrix_handle A, int n_global, int n, int nnz, int block_x, int block_y,
                                       const int *row_ptrs, const void *global_columns, const void *values,
                                       const void *diagonal, AMGX_distribution_handle distribution);
/* The columns are int64_t. */
AMGX_RC AMGX_matrix_upload_all_global(AMGX_matrix_handle A, int n_global, int n, int nnz, int block_x, int block_y,
                                      const int *row_ptrs, const void *global_columns, const void *values,
                                      const void *diagonal, int halo_depth, int rings, const int *partition_vector);
/* The columns are int. */
AMGX_RC AMGX_matrix_upload_all_global_32(AMGX_matrix_handle A, int n_global, int n, int nnz, int block_x, int block_y,
                                         const int *row_ptrs, const void *global_columns, const void *values,
                                         const void *diagonal, int halo_depth, int rings, const int *partition_vector);
/* Maps come before AMGX_matrix_upload_all, whose columns from n up are then the halo. For each
 * neighbour, the send map lists own rows, and the receive map the halo columns that its send map fills. */
AMGX_RC AMGX_matrix_comm_from_maps(AMGX_matrix_handle A, int halo_depth, int rings, int neighbour_count,
                                   const int *neighbours, const int *send_ptrs, const int *send_maps,
                                   const int *recv_ptrs, const int *recv_maps);
AMGX_RC AMGX_matrix_comm_from_maps_one_ring(AMGX_matrix_handle A, int halo_depth, int neighbour_count,
                                            const int *neighbours, const int *send_sizes, const int **send_maps,
                                            const int *recv_sizes, const int **recv_maps);
/* Each of px*py*pz ranks gets nx*ny*nz rows. b and x become ones. */
AMGX_RC AMGX_generate_distributed_poisson_7pt(AMGX_matrix_handle A, AMGX_vector_handle b, AMGX_vector_handle x,
                                              int halo_depth, int rings, int nx, int ny, int nz, int px, int py, int pz);

/* Files, in Matrix Market's format or AmgX's binary one. b and x may be NULL. */

AMGX_RC AMGX_read_system(AMGX_matrix_handle A, AMGX_vector_handle b, AMGX_vector_handle x, const char *path);
AMGX_RC AMGX_write_system(AMGX_matrix_handle A, AMGX_vector_handle b, AMGX_vector_handle x, const char *path);
AMGX_RC AMGX_read_system_distributed(AMGX_matrix_handle A, AMGX_vector_handle b, AMGX_vector_handle x, const char *path,
                                     int halo_depth, int partition_count, const int *partition_sizes,
                                     int partition_vector_size, const int *partition_vector);
AMGX_RC AMGX_write_system_distributed(AMGX_matrix_handle A, AMGX_vector_handle b, AMGX_vector_handle x, const char *path,
                                      int halo_depth, int partition_count, const int *partition_sizes,
                                      int partition_vector_size, const int *partition_vector);
/* The next two return arrays from malloc, which AMGX_free_system_maps_one_ring frees. Global columns are int64_t. */
AMGX_RC AMGX_read_system_global(int *n, int *nnz, int *block_x, int *block_y, int **row_ptrs, void **global_columns,
                                void **values, void **diagonal, void **b, void **x, AMGX_resources_handle resources,
                                AMGX_Mode mode, const char *path, int halo_depth, int partition_count,
                                const int *partition_sizes, int partition_vector_size, const int *partition_vector);
AMGX_RC AMGX_read_system_maps_one_ring(int *n, int *nnz, int *block_x, int *block_y, int **row_ptrs, int **columns,
                                       void **values, void **diagonal, void **b, void **x, int *neighbour_count,
                                       int **neighbours, int **send_sizes, int ***send_maps, int **recv_sizes,
                                       int ***recv_maps, AMGX_resources_handle resources, AMGX_Mode mode,
                                       const char *path, int halo_depth, int partition_count, const int *partition_sizes,
                                       int partition_vector_size, const int *partition_vector);
AMGX_RC AMGX_free_system_maps_one_ring(int *row_ptrs, int *columns, void *values, void *diagonal, void *b, void *x,
                                       int neighbour_count, int *neighbours, int *send_sizes, int **send_maps,
                                       int *recv_sizes, int **recv_maps);

#ifdef __cplusplus
}
#endif

#endif
