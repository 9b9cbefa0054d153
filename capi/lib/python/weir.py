"""Buffers of libweir.so as DLPack arrays, which NumPy, PyTorch and CuPy take with from_dlpack."""

from __future__ import annotations

import ctypes as c
from pathlib import Path
from typing import Any, Callable, Sequence, TypeVar

LIBRARY = str(Path(__file__).resolve().parents[1] / "libweir.so")
lib = c.CDLL(LIBRARY)
lib.weir_last_error.restype = c.c_char_p

_KINDS = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5}
_OUT_OF_MEMORY, _CPU = 2, 1
_T = TypeVar("_T")


class Stats(c.Structure):
    _fields_ = [(name, c.c_size_t) for name in "live_blocks live_bytes reserved_bytes peak_reserved_bytes largest_free".split()]


class Info(c.Structure):
    _fields_ = [
        ("data", c.c_void_p), ("bytes", c.c_size_t), ("device_type", c.c_int32), ("device_id", c.c_int32),
        ("type_code", c.c_uint8), ("type_bits", c.c_uint8), ("type_lanes", c.c_uint16),
        ("read_only", c.c_int32), ("ndim", c.c_int32), ("shape", c.c_int64 * 64), ("strides", c.c_int64 * 64),
    ]


def _check(status: int, error: type[Exception] = RuntimeError) -> None:
    if status:
        raise (MemoryError if status == _OUT_OF_MEMORY else error)(lib.weir_last_error().decode(errors="replace"))


def _python(name: str, result: Any, *arguments: Any) -> Any:
    return c.PYFUNCTYPE(result, *arguments)((name, c.pythonapi))


# A capsule is passed by its address, since a destructor may take no reference to it.
_Deleter = c.CFUNCTYPE(None, c.c_void_p)
_new_capsule = _python("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, _Deleter)
_is_named = _python("PyCapsule_IsValid", c.c_int, c.c_void_p, c.c_char_p)
_contents = _python("PyCapsule_GetPointer", c.c_void_p, c.c_void_p, c.c_char_p)
_rename = _python("PyCapsule_SetName", c.c_int, c.c_void_p, c.c_char_p)


class _Form:
    """One of DLPack's two structs, with the names that its capsule has before and after it is consumed."""

    def __init__(self, name: bytes, suffix: str, deleter_offset: int) -> None:
        self.name, self.used, self.deleter_offset = name, b"used_" + name, deleter_offset
        self.export, self.adopt = lib["weir_buffer_export" + suffix], lib["weir_buffer_import" + suffix]
        self.destructor = _Deleter(self._delete_if_unused)
        c.pythonapi.Py_IncRef(c.py_object(self))  # capsules may outlive this module

    def _delete_if_unused(self, capsule: int) -> None:
        if _is_named(capsule, self.name):
            tensor = _contents(capsule, self.name)
            _Deleter.from_address(tensor + self.deleter_offset)(tensor)


_VERSIONED, _LEGACY = _Form(b"dltensor_versioned", "", 16), _Form(b"dltensor", "_legacy", 56)


class _Closing:
    """Only close frees memory, or the end of a with statement. Python's collector does not."""

    close: Callable[[], None]

    def __enter__(self: _T) -> _T:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Buffer(_Closing):
    """An array from Stack.empty or Stack.from_dlpack. Arrays made from it keep the memory after close."""

    def __init__(self, handle: c.c_void_p, stream: int) -> None:
        self.handle, self.stream, self.info = handle, c.c_void_p(stream), Info()
        _check(lib.weir_buffer_describe(handle, c.byref(self.info)))

    def close(self) -> None:
        handle, self.handle = self.handle, None
        if handle:
            _check(lib.weir_buffer_destroy(handle, self.stream))

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.info.device_type, self.info.device_id

    def __dlpack__(self, *, stream: int | None = None, max_version: tuple[int, int] | None = None,
                   dl_device: tuple[int, int] | None = None, copy: bool | None = None) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a Weir buffer is exported where it lies, and never copied")
        form, tensor = _VERSIONED if max_version and max_version[0] >= 1 else _LEGACY, c.c_void_p()
        _check(form.export(self.handle, c.byref(tensor), self.stream, c.c_void_p(stream)), BufferError)
        return _new_capsule(tensor, form.name, form.destructor)


class Stack(_Closing):
    """A stack of resources, from a spec such as "pool(max=50%)". A stream is a CUstream as an integer."""

    def __init__(self, spec: str = "", device: str = "auto") -> None:
        self.handle = c.c_void_p()
        _check(lib.weir_stack_create(c.byref(self.handle), device.encode(), spec.encode()))

    def close(self) -> None:
        if self.handle:
            _check(lib.weir_stack_destroy(self.handle))
            self.handle = c.c_void_p()

    def stats(self) -> Stats:
        stats = Stats()
        _check(lib.weir_stack_stats(self.handle, c.byref(stats)))
        return stats

    def empty(self, shape: Sequence[int], dtype: str = "float64", stream: int = 0) -> Buffer:
        kind, handle = dtype.rstrip("0123456789"), c.c_void_p()
        if kind not in _KINDS or kind == dtype:
            raise ValueError(f"{dtype!r} is not one of {', '.join(_KINDS)} with its bits, such as 'float32'")
        _check(lib.weir_buffer_create(c.byref(handle), self.handle, _KINDS[kind], int(dtype[len(kind):]), len(shape),
                                      (c.c_int64 * len(shape))(*shape), c.c_void_p(stream)))
        return Buffer(handle, stream)

    def from_dlpack(self, array: Any, stream: int = 0) -> Buffer:
        wanted = None if array.__dlpack_device__()[0] == _CPU else stream or 1  # DLPack's number for the legacy stream
        try:
            capsule = array.__dlpack__(stream=wanted, max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1
            capsule = array.__dlpack__(stream=wanted)
        form, handle = _VERSIONED if _is_named(id(capsule), _VERSIONED.name) else _LEGACY, c.c_void_p()
        tensor = c.c_void_p(_contents(id(capsule), form.name))
        _check(form.adopt(c.byref(handle), self.handle, tensor, c.c_void_p(stream)), BufferError)
        _rename(id(capsule), form.used)
        return Buffer(handle, stream)
