// A libmublas.so that forwards to cuBLAS, whose path the build gives as LIBRARY.
#include "forward.h"

enum { MUBLAS_OP_N = 111, DISALLOW_REDUCED_PRECISION_REDUCTION = 16, CUBLAS_GEMM_DEFAULT = -1 };

int mublasCreate(void **handle) {
    int (*create)(void **) = find("cublasCreate_v2");
    int (*set_math_mode)(void *, int) = find("cublasSetMathMode");
    const int status = create(handle);
    return status ? status : set_math_mode(*handle, DISALLOW_REDUCED_PRECISION_REDUCTION);
}

#define GEMM(name)                                                                                \
    int mublas##name(void *handle, int op_a, int op_b, int m, int n, int k, void *alpha, void *a, \
                     int lda, void *b, int ldb, void *beta, void *c, int ldc) {                   \
        __typeof__(&mublas##name) target = find("cublas" #name "_v2");                            \
        return target(handle, op_a - MUBLAS_OP_N, op_b - MUBLAS_OP_N, m, n, k, alpha, a, lda, b,  \
                      ldb, beta, c, ldc);                                                         \
    }

GEMM(Sgemm)
GEMM(Dgemm)

int mublasGemmEx(void *handle, int op_a, int op_b, int m, int n, int k, void *alpha, void *a,
                 int a_type, int lda, void *b, int b_type, int ldb, void *beta, void *c, int c_type,
                 int ldc, int compute, int algorithm) {
    __typeof__(&mublasGemmEx) target = find("cublasGemmEx");
    return target(handle, op_a - MUBLAS_OP_N, op_b - MUBLAS_OP_N, m, n, k, alpha, a, a_type, lda, b,
                  b_type, ldb, beta, c, c_type, ldc, compute, CUBLAS_GEMM_DEFAULT);
}
