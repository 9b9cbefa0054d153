! A client of both libraries in Fortran. It solves a chain of springs, into memory from a Weir pool.
program client
  use, intrinsic :: iso_c_binding
  implicit none

  interface
    integer(c_int) function config_create(config, text) bind(c, name="AMGX_config_create")
      import
      type(c_ptr) :: config
      character(kind=c_char) :: text(*)
    end function
    integer(c_int) function resources_create(resources, config) bind(c, name="AMGX_resources_create_simple")
      import
      type(c_ptr) :: resources
      type(c_ptr), value :: config
    end function
    integer(c_int) function resources_destroy(resources) bind(c, name="AMGX_resources_destroy")
      import
      type(c_ptr), value :: resources
    end function
    integer(c_int) function matrix_create(a, resources, mode) bind(c, name="AMGX_matrix_create")
      import
      type(c_ptr) :: a
      type(c_ptr), value :: resources
      integer(c_int), value :: mode
    end function
    integer(c_int) function matrix_upload(a, n, nnz, bx, by, row_ptrs, columns, values, diagonal) &
        bind(c, name="AMGX_matrix_upload_all")
      import
      type(c_ptr), value :: a
      integer(c_int), value :: n, nnz, bx, by
      integer(c_int) :: row_ptrs(*), columns(*)
      real(c_double) :: values(*), diagonal(*)
    end function
    integer(c_int) function vector_create(v, resources, mode) bind(c, name="AMGX_vector_create")
      import
      type(c_ptr) :: v
      type(c_ptr), value :: resources
      integer(c_int), value :: mode
    end function
    integer(c_int) function vector_upload(v, n, block, values) bind(c, name="AMGX_vector_upload")
      import
      type(c_ptr), value :: v
      integer(c_int), value :: n, block
      real(c_double) :: values(*)
    end function
    integer(c_int) function vector_download(v, values) bind(c, name="AMGX_vector_download")
      import
      type(c_ptr), value :: v, values
    end function
    integer(c_int) function solver_create(solver, resources, mode, config) bind(c, name="AMGX_solver_create")
      import
      type(c_ptr) :: solver
      type(c_ptr), value :: resources, config
      integer(c_int), value :: mode
    end function
    integer(c_int) function solver_setup(solver, a) bind(c, name="AMGX_solver_setup")
      import
      type(c_ptr), value :: solver, a
    end function
    integer(c_int) function solver_solve(solver, b, x) bind(c, name="AMGX_solver_solve")
      import
      type(c_ptr), value :: solver, b, x
    end function
    type(c_ptr) function weir_malloc(size, device, stream) bind(c)
      import
      integer(c_size_t), value :: size
      integer(c_int), value :: device
      type(c_ptr), value :: stream
    end function
    subroutine weir_free(block, size, device, stream) bind(c)
      import
      type(c_ptr), value :: block, stream
      integer(c_size_t), value :: size
      integer(c_int), value :: device
    end subroutine
  end interface

  integer(c_int), parameter :: n = 500, dDDI = 8193
  integer(c_size_t), parameter :: bytes = 8 * n
  integer(c_int) :: i, row_ptrs(n + 1), columns(2 * n - 2)
  real(c_double), pointer :: answer(:)
  type(c_ptr) :: config, resources, a, b, x, solver, memory

  row_ptrs = [0, (2 * i - 1, i = 1, n - 1), 2 * n - 2]
  columns = [1, (i - 1, i + 1, i = 1, n - 2), n - 2]
  call check(config_create(config, "config_version=2, solver(s)=PCG, s:monitor_residual=1, s:tolerance=1e-8," // &
                           "s:preconditioner(p)=AMG, p:max_iters=1" // c_null_char))
  call check(resources_create(resources, config))
  call check(matrix_create(a, resources, dDDI))
  call check(vector_create(b, resources, dDDI))
  call check(vector_create(x, resources, dDDI))
  call check(solver_create(solver, resources, dDDI, config))
  call check(matrix_upload(a, n, 2 * n - 2, 1, 1, row_ptrs, columns, [(-1d0, i = 1, 2 * n - 2)], [(2d0, i = 1, n)]))
  call check(vector_upload(b, n, 1, [(2d0, i = 1, n)]))
  call check(vector_upload(x, n, 1, [(0d0, i = 1, n)]))
  call check(solver_setup(solver, a))
  call check(solver_solve(solver, b, x))

  memory = weir_malloc(bytes, 0, c_null_ptr)
  call check(vector_download(x, memory))
  call c_f_pointer(memory, answer, [n])
  if (.not. all(abs(answer - [(i * (n + 1 - i), i = 1, n)]) < 1d-3)) error stop "the answer is wrong"
  call weir_free(memory, bytes, 0, c_null_ptr)
  call check(resources_destroy(resources))
contains
  subroutine check(code)
    integer(c_int), intent(in) :: code
    if (code /= 0) error stop "a call failed"
  end subroutine
end program
