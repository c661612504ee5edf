"""SciPy's BLAS and LAPACK, callable from Numba kernels that can still be cached on disk.

Each routine takes one tuple with Fortran's arguments in Fortran's order. An array stands for the
address of its first element, and a letter is given by its code, as in `LOWER`.
"""

from collections.abc import Callable

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import get_cython_function_address, intrinsic

LOWER, LEFT, RIGHT, PLAIN, TRANSPOSED = (ord(letter) for letter in "LLRNT")


def _routine(library: str, name: str) -> Callable[..., object]:
    # Linking by name keeps this process's addresses out of the cached machine code.
    symbol = f"sympatry_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        addresses = []
        arguments = cgutils.unpack_tuple(builder, values[0])
        for kind, value in zip(signature.args[0], arguments, strict=True):
            if isinstance(kind, types.Array):
                address = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.Integer):
                narrow = context.cast(builder, value, kind, types.int32)
                address = cgutils.alloca_once_value(builder, narrow)
            else:
                address = cgutils.alloca_once_value(builder, value)
            addresses.append(builder.bitcast(address, cgutils.voidptr_t))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(addresses))
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), addresses)
        return context.get_dummy_value()

    return intrinsic(lambda typing_context, arguments: (types.void(arguments), generate))


gemm, gemv, symm, syrk, trmm, trmv = (
    _routine("blas", name) for name in ("dgemm", "dgemv", "dsymm", "dsyrk", "dtrmm", "dtrmv")
)
lauum, potrf, trtri = (_routine("lapack", name) for name in ("dlauum", "dpotrf", "dtrtri"))
