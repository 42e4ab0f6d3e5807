"""From kernels to machine code and to C. This is the only package that imports llvmlite and numba.

`translator` turns kernels into the typed tree of `tree`, which `llvm_ir` and `c_code` print.
`routines` and `specialising` wrap calls of kernels so that the engine's loop can run them.
"""
