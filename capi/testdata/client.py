"""A client of both libraries in Python, with NumPy on the other side of DLPack."""

import ctypes as c
import sys
import unittest
from pathlib import Path

import numpy as np
import weir


class OldProtocol:
    """Hides DLPack 1 from both sides."""

    def __init__(self, array: np.ndarray | weir.Buffer) -> None:
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, stream: int | None = None) -> object:
        return self.array.__dlpack__(stream=stream)


class Client(unittest.TestCase):
    def setUp(self) -> None:
        self.stack = weir.Stack("pool", "host")
        self.addCleanup(self.stack.close)  # which fails if anything is live

    def test_numpy_shares_and_keeps_an_exported_buffer(self) -> None:
        for dtype in "float32", "float64", "int16", "uint8", "complex128":
            for shape in (3, 5), (), (0, 2):
                buffer = self.stack.empty(shape, dtype)
                a, old = np.from_dlpack(buffer), np.from_dlpack(OldProtocol(buffer))
                buffer.close()
                self.assertEqual((a.dtype, a.shape, old.shape), (dtype, shape, shape))
                a[...] = 7
                del a
                self.assertEqual(self.stack.stats().live_bytes, old.nbytes)
                self.assertEqual(old.sum(), 7 * old.size)
                del old
                self.assertEqual(self.stack.stats().live_bytes, 0)

    def test_the_manual(self) -> None:
        stack = weir.Stack("pool", "host")
        with stack.empty((3, 5), "float32") as buffer:
            ours = np.from_dlpack(buffer)  # it keeps the memory
        theirs = stack.from_dlpack(np.arange(6.0))
        theirs.close()
        self.assertEqual((ours.shape, theirs.info.bytes), ((3, 5), 48))
        self.assertRaisesRegex(RuntimeError, "in use", stack.close)
        del ours
        stack.close()
        stack.close()

    def test_a_capsule_that_nobody_takes_is_freed(self) -> None:
        buffer = self.stack.empty([8])
        buffer.__dlpack__(), buffer.__dlpack__(max_version=(1, 0))
        buffer.close()
        self.assertEqual(self.stack.stats().live_bytes, 0)

    def test_an_imported_array_is_held_until_the_buffer_closes(self) -> None:
        for wrap in (lambda a: a), OldProtocol:
            a = np.arange(48.0).reshape(6, 8)[1::2, 2:5].T
            before = sys.getrefcount(a)
            buffer = self.stack.from_dlpack(wrap(a))
            self.assertEqual((buffer.info.data, buffer.info.strides[:2]), (a.ctypes.data, [1, 16]))
            np.testing.assert_array_equal(np.from_dlpack(buffer), a)
            self.assertEqual(sys.getrefcount(a), before + 1)
            buffer.close()
            self.assertEqual(sys.getrefcount(a), before)

    def test_read_only_stays_so_and_backwards_is_refused(self) -> None:
        buffer = self.stack.from_dlpack(np.broadcast_to(np.arange(3), (4, 3)))
        self.assertFalse(np.from_dlpack(buffer).flags.writeable)
        self.assertRaisesRegex(BufferError, "read-only", buffer.__dlpack__)
        buffer.close()
        self.assertRaisesRegex(BufferError, "backwards", self.stack.from_dlpack, np.arange(3)[::-1])

    def test_a_solve_into_a_buffer(self) -> None:
        amgx, mode, n = c.CDLL(str(Path(weir.LIBRARY).with_name("libamgxsh.so"))), 8193, 300
        config, resources, A, b, x, solver = (c.c_void_p() for _ in range(6))
        dense = 2.5 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
        rows, columns = (index.astype(np.int32) for index in dense.nonzero())
        row_ptrs, rhs = np.searchsorted(rows, np.arange(n + 1)).astype(np.int32), np.sin(np.arange(n))
        buffer = self.stack.empty([n])
        self.addCleanup(buffer.close)

        def call(name: str, *arguments: object) -> None:
            passed = [a.ctypes if isinstance(a, np.ndarray) else a for a in arguments]
            self.assertEqual(amgx["AMGX_" + name](*passed), 0, name)

        call("config_create", c.byref(config), b'{"solver": "AMG", "monitor_residual": 1, "tolerance": 1e-10}')
        call("resources_create_simple", c.byref(resources), config)
        for kind, handle in ("matrix", A), ("vector", b), ("vector", x):
            call(kind + "_create", c.byref(handle), resources, mode)
        call("solver_create", c.byref(solver), resources, mode, config)
        call("matrix_upload_all", A, n, len(columns), 1, 1, row_ptrs, columns, dense[rows, columns], None)
        call("vector_upload", b, n, 1, rhs)
        call("vector_set_zero", x, n, 1)
        call("solver_setup", solver, A)
        call("solver_solve", solver, b, x)
        call("vector_download", x, c.c_void_p(buffer.info.data))
        call("resources_destroy", resources)
        np.testing.assert_allclose(np.from_dlpack(buffer), np.linalg.solve(dense, rhs), atol=1e-9)


unittest.main()
