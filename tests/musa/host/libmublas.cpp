// A libmublas.so that multiplies on the stand-in's stream, in column-major terms. It has no halves.
#include "stream.h"

enum { OP_N = 111, OP_T = 112, NOT_IMPLEMENTED = 2 };

template <class T>
int gemm(int op_a, int op_b, int m, int n, int k, T alpha, T *a, int lda, T *b, int ldb, T beta,
         T *c, int ldc) {
    if ((op_a != OP_N && op_a != OP_T) || (op_b != OP_N && op_b != OP_T)) return NOT_IMPLEMENTED;
    enqueue([=] {
        for (int j = 0; j < n; j++) {
            for (int i = 0; i < m; i++) {
                T sum = 0;
                for (int l = 0; l < k; l++)
                    sum += a[op_a == OP_N ? i + l * lda : l + i * lda] *
                           b[op_b == OP_N ? l + j * ldb : j + l * ldb];
                c[i + j * ldc] = alpha * sum + (beta ? beta * c[i + j * ldc] : 0);
            }
        }
    });
    return 0;
}

#define GEMM(name, T)                                                                             \
    extern "C" int name(void *, int op_a, int op_b, int m, int n, int k, T *alpha, T *a, int lda, \
                        T *b, int ldb, T *beta, T *c, int ldc) {                                  \
        return gemm(op_a, op_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);                  \
    }

GEMM(mublasSgemm, float)
GEMM(mublasDgemm, double)

extern "C" int mublasGemmEx() { return NOT_IMPLEMENTED; }
extern "C" int mublasCreate(void **) { return 0; }
