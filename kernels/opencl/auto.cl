// The launches of auto.py. A work group computes a BM x BN tile of C from one slice of k, with
// TM x TN elements in each work item. The next BK terms travel from global memory into registers
// while the present ones are multiplied, and two local buffers leave one barrier for each step.
// Limited by the rate at which a compute unit issues instructions.

#define ITEMS_M (BM / TM)
#define ITEMS_N (BN / TN)
// A small problem gets more work items by having TEAMS of them share out each step's terms.
#define TEAM (ITEMS_M * ITEMS_N)
#define ITEMS (TEAMS * TEAM)
// The quads in one row of a local tile. One is padding, to spread a column over the banks.
#define PITCH(width) ((width) / 4 + 1)
// The quads of a tile that each work item carries.
#define SHARE(width) ((width) * BK / 4 / ITEMS)
#define INLINE static inline __attribute__((always_inline))

// A group's part of A or B. Both are taken as lines of k terms: rows of A, and columns of B.
typedef struct {
    __global const float *corner;  // The first term of the first line.
    int lines;                     // From there to the edge of the matrix.
    int stride;
    bool whole;  // Every line of the tile exists, and every quad is aligned.
} Panel;

// `along_k` says that a line's terms are neighbours in memory. Like `width`, which is BM or BN, it
// is a constant at every call, so only one side of each choice is compiled.
INLINE Panel panel_of(__global const float *matrix, int lines, int k, int line0, int k0, int width,
                      bool along_k) {
    Panel panel;
    panel.stride = along_k ? k : lines;
    panel.corner = matrix + (along_k ? (size_t)line0 * k + k0 : (size_t)k0 * lines + line0);
    panel.lines = lines - line0;
    panel.whole = panel.lines >= width && panel.stride % 4 == 0 && (size_t)matrix % 16 == 0;
    return panel;
}

// The row (x) and column (y) of a work item's i-th quad, in the tile as global memory holds it.
INLINE int2 place_of(int i, int width, bool along_k) {
    const uint quad = i * ITEMS + (uint)get_local_id(0), per_row = (along_k ? BK : width) / 4;
    return (int2)(quad / per_row, quad % per_row * 4);
}

// Loads the panel's next tile, with zeros beyond its lines and the `terms` that are left.
INLINE void fetch(float4 *quads, Panel *panel, int terms, int width, bool along_k) {
    if (panel->whole && terms >= BK) {
#pragma unroll
        for (int i = 0; i < SHARE(width); i++) {
            const int2 at = place_of(i, width, along_k);
            __global const float *first = panel->corner + (long)at.x * panel->stride + at.y;
            quads[i] = *(__global const float4 *)first;
        }
    } else {
        const int rows = along_k ? panel->lines : terms, cols = along_k ? terms : panel->lines;
#pragma unroll
        for (int i = 0; i < SHARE(width); i++) {
            const int2 at = place_of(i, width, along_k);
            __global const float *first = panel->corner + (long)at.x * panel->stride + at.y;
            const int left = at.x < rows ? cols - at.y : 0;
            quads[i] = (float4)(left > 0 ? first[0] : 0, left > 1 ? first[1] : 0,
                                left > 2 ? first[2] : 0, left > 3 ? first[3] : 0);
        }
    }
    panel->corner += along_k ? BK : (long)BK * panel->stride;
}

// Whatever the layout, a local tile has one row for each term.
INLINE void stage(__local float4 *tile, const float4 *quads, int width, bool along_k) {
#pragma unroll
    for (int i = 0; i < SHARE(width); i++) {
        const int2 at = place_of(i, width, along_k);
        if (along_k) {
            __local float *column = (__local float *)(tile + at.y * PITCH(width)) + at.x;
            column[0 * PITCH(width)] = quads[i].x;
            column[4 * PITCH(width)] = quads[i].y;
            column[8 * PITCH(width)] = quads[i].z;
            column[12 * PITCH(width)] = quads[i].w;
        } else {
            tile[at.x * PITCH(width) + at.y / 4] = quads[i];
        }
    }
}

// A work item's rows and columns come in runs of four, so that neighbours read neighbouring quads.
INLINE void accumulate(float4 sums[TM][TN / 4], __local const float4 *a_tile,
                       __local const float4 *b_tile, int team) {
#pragma unroll
    for (int step = 0; step < BK; step += TEAMS) {
        const int l = step + team;
#pragma unroll
        for (int i = 0; i < TM; i += 4) {
#pragma unroll
            for (int j = 0; j < TN / 4; j++) {
                const float4 a = a_tile[l * PITCH(BM) + i / 4 * ITEMS_M];
                const float4 b = b_tile[l * PITCH(BN) + j * ITEMS_N];
                sums[i + 0][j] += a.x * b;
                sums[i + 1][j] += a.y * b;
                sums[i + 2][j] += a.z * b;
                sums[i + 3][j] += a.w * b;
            }
        }
    }
}

// Adds the other teams' sums to those of team 0. They pass through the tiles of B, now unused.
INLINE void gather(float4 sums[TM][TN / 4], __local float4 *scratch, int team, int member) {
    enum { QUADS = TM * TN / 4 };
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team > 0) {
#pragma unroll
        for (int q = 0; q < QUADS; q++)
            scratch[((team - 1) * QUADS + q) * TEAM + member] = sums[q % TM][q / TM];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team == 0) {
#pragma unroll
        for (int q = 0; q < (TEAMS - 1) * QUADS; q++)
            sums[q % TM][q % QUADS / TM] += scratch[q * TEAM + member];
    }
}

#if (TEAMS - 1) * BM * BN / 4 > 2 * BK * PITCH(BN)
#error "The teams' sums do not fit in the tiles of B."
#endif

// Single stores leave the compiler free to choose the sums' registers, and so their banks.
INLINE void store(__global float *c, int m, int n, int row, int col, float4 quad) {
    __global float *first = c + (size_t)row * n + col;
    const int left = row < m ? n - col : 0;
    if (left > 0) first[0] = quad.x;
    if (left > 1) first[1] = quad.y;
    if (left > 2) first[2] = quad.z;
    if (left > 3) first[3] = quad.w;
}

// Dimension 0 counts tiles and dimension 1 slices of `depth` terms. Each slice has its own m x n
// matrix in `c`.
__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void multiply(__global const float *restrict a, __global const float *restrict b,
              __global float *restrict c, int m, int n, int k, int depth) {
    __local float4 a_tiles[2 * BK * PITCH(BM)], b_tiles[2 * BK * PITCH(BN)];
    const uint tile = get_group_id(0), tiles_n = (n - 1) / BN + 1, item = get_local_id(0);
    const uint team = TEAMS > 1 ? item / TEAM : 0, member = item - team * TEAM;
    const int row0 = tile / tiles_n * BM, col0 = tile % tiles_n * BN, k0 = get_group_id(1) * depth;
    // Items zigzag over pairs of rows, so that four neighbours read two quads of A and two of B.
    const int x = member / 2 % ITEMS_N, y = member / (2 * ITEMS_N) * 2 + member % 2;

    Panel a_panel = panel_of(a, m, k, row0, k0, BM, A_ALONG_K);
    Panel b_panel = panel_of(b, n, k, col0, k0, BN, B_ALONG_K);
    float4 a_quads[SHARE(BM)], b_quads[SHARE(BN)], sums[TM][TN / 4] = {0};
    int terms = min(depth, k - k0);
    fetch(a_quads, &a_panel, terms, BM, A_ALONG_K);
    fetch(b_quads, &b_panel, terms, BN, B_ALONG_K);

    for (int side = 0; terms > 0; side ^= 1) {
        __local float4 *a_tile = a_tiles + side * (BK * PITCH(BM));
        __local float4 *b_tile = b_tiles + side * (BK * PITCH(BN));
        stage(a_tile, a_quads, BM, A_ALONG_K);
        stage(b_tile, b_quads, BN, B_ALONG_K);
        barrier(CLK_LOCAL_MEM_FENCE);
        terms -= BK;
        fetch(a_quads, &a_panel, terms, BM, A_ALONG_K);
        fetch(b_quads, &b_panel, terms, BN, B_ALONG_K);
        accumulate(sums, a_tile + y, b_tile + x, team);
    }
    if (TEAMS > 1) gather(sums, b_tiles, team, member);
    if (team > 0) return;

    c += get_group_id(1) * m * n;
#pragma unroll
    for (int i = 0; i < TM; i++) {
        const int row = row0 + (i / 4 * ITEMS_M + y) * 4 + i % 4;
#pragma unroll
        for (int j = 0; j < TN / 4; j++)
            store(c, m, n, row, col0 + (j * ITEMS_N + x) * 4, sums[i][j]);
    }
}

// The order is fixed, so every run gives the same bits.
__kernel void add_slices(__global const float *restrict slices, __global float *restrict c,
                         int size, int count) {
    const int i = get_global_id(0);
    if (i >= size) return;
    float sum = 0;
#pragma unroll 8
    for (int slice = 0; slice < count; slice++) sum += slices[(size_t)slice * size + i];
    c[i] = sum;
}
