// The two launches of transposed.py.

// bt is n x k.
__kernel void transpose(__global const float *b, __global float *bt, int k, int n) {
    const size_t i = get_global_id(0);
    if (i < (size_t)k * n) bt[i % n * k + i / n] = b[i];
}

// With so few work items, only an item's own loads can overlap each other's latency. Knowing the
// group's size, the compiler spends the registers for that.
__kernel __attribute__((reqd_work_group_size(4, 1, 1)))
void multiply_rows(__global const float *a, __global const float *bt, __global float *c,
                   int m, int n, int k) {
    const size_t row = get_global_id(0);
    if (row >= m) return;

    for (size_t col = 0; col < n; col++) {
        __global const float *a_row = a + row * k, *bt_row = bt + col * k;
        float sum = 0;
#pragma unroll 32
        for (int i = 0; i < k; i++) sum += a_row[i] * bt_row[i];
        c[row * n + col] = sum;
    }
}
