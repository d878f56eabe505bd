// Scales the rows of two float32 operands, and splits them into planes of high and low float16.
// A cluster takes a strip of rows, and its blocks share out k. They learn each other's peaks
// through shared memory, so a strip is read from memory once, and one launch does it all.
#include "../ptx/sm90.cuh"
#include "../tiles/patch.cuh"
#include "../tiles/schedule.cuh"
#include "range.cuh"

// Of a patch, whichever way its lines run. For a long k the launcher makes it longer and thinner.
#ifndef PATCH_ROWS
#define PATCH_ROWS 32
#endif
constexpr int ROWS = PATCH_ROWS, TERMS = 4 * THREAD_LINES * PATCH_THREADS / ROWS;
constexpr int LARGEST_CLUSTER = 8;

struct Operand {
  Repack<float> repack;
  Range* ranges;  // Padded to whole strips.
};

// A number for each row from each block of the cluster. Lane i of a warp looks after row i.
struct Tally {
  unsigned words[LARGEST_CLUSTER][32];
  unsigned long long barrier;

  __device__ void initialize(int senders) {
    words[cluster_rank()][threadIdx.x % 32] = 0;
    if (!elected()) return;
    barrier_init(shared_address(&barrier), 1);
    barrier_expect(shared_address(&barrier), senders * sizeof(words[0]));
    publish_barriers();
  }

  __device__ unsigned& own(int row) { return words[cluster_rank()][row]; }

  __device__ void send_to(int rank) {
    const unsigned& word = own(threadIdx.x % 32);
    send(in_block(rank, shared_address(&word)), in_block(rank, shared_address(&barrier)), word);
  }

  template <class Join>
  __device__ unsigned gather(int parts, Join join) {
    barrier_wait(shared_address(&barrier), 0);
    unsigned joined = 0;
#pragma unroll
    for (int i = 0; i < LARGEST_CLUSTER; ++i) {
      if (i < parts) joined = join(joined, words[i][threadIdx.x % 32]);
    }
    return joined;
  }
};

struct Strip {
  Tally peaks;  // The bits of the largest magnitudes; they order as the numbers do.
  Tally tiny;
};

__shared__ Vector<float, 4> parked[THREAD_LINES][PATCH_THREADS];  // A block's last patch but one.

template <bool K_MAJOR>
struct Splitter {
  static constexpr int OWN = K_MAJOR ? THREAD_LINES : 4;  // The rows that a thread meets.
  const Repack<float>& job;
  const int first_row;
  Strip& strip;
  Patch<float, K_MAJOR ? TERMS : ROWS> patch;

  __device__ int row(int i) const { return K_MAJOR ? patch.line(i) : patch.place() + i; }
  __device__ int top(int index) const { return K_MAJOR ? first_row : index * TERMS; }
  __device__ int left(int index) const { return K_MAJOR ? index * TERMS : first_row; }
  __device__ void load(int index) { patch.load(job.source, top(index), left(index)); }

  __device__ void park() const {
    for (int y = 0; y < THREAD_LINES; ++y) parked[y][threadIdx.x] = patch.values[y];
  }

  __device__ void unpark() {
    for (int y = 0; y < THREAD_LINES; ++y) patch.values[y] = parked[y][threadIdx.x];
  }

  __device__ void raise_peaks() const {
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
      unsigned peak = 0;
#pragma unroll
      for (int j = 0; j < 4 * THREAD_LINES / OWN; ++j) {
        const float value = K_MAJOR ? patch.values[i].at[j] : patch.values[j].at[i];
        peak = max(peak, __float_as_uint(value) & 0x7fffffff);
      }
      if constexpr (K_MAJOR) peak = __reduce_max_sync(~0u, peak);
      for (int far = ROWS / 4; far < 32 && !K_MAJOR; far *= 2) {
        peak = max(peak, __shfl_xor_sync(~0u, peak, far));
      }
      if (threadIdx.x % 32 < (K_MAJOR ? 1 : ROWS / 4)) atomicMax(&strip.peaks.own(row(i)), peak);
    }
  }

  // Lane i has the `scale` of row i.
  __device__ void split(int index, float scale) const {
    float scales[OWN];
    for (int i = 0; i < OWN; ++i) scales[i] = __shfl_sync(~0u, scale, row(i));
    unsigned tiny = 0;  // One bit for each of this thread's elements.
#pragma unroll
    for (int y = 0; y < THREAD_LINES; ++y) {
      Vector<float16, 4> high, low;
#pragma unroll
      for (int x = 0; x < 4; ++x) {
        const float value = patch.values[y].at[x];
        const float scaled = value * scales[K_MAJOR ? y : x];
        high.at[x] = narrow<float16>(scaled);
        low.at[x] = narrow<float16>((scaled - widen(high.at[x])) * LOW_SCALE);
        if (value != 0 && fabsf(scaled) < TINY) tiny |= 1u << (4 * y + x);
      }
      job.store(0, top(index) + patch.line(y), left(index) + patch.place(), high);
      job.store(1, top(index) + patch.line(y), left(index) + patch.place(), low);
    }
    if (!__any_sync(~0u, tiny)) return;
#pragma unroll 1
    for (int i = 0; i < OWN; ++i) {
      unsigned count = __popc(tiny & (K_MAJOR ? 0xfu << 4 * i : 0x11111111u << i));
      if constexpr (K_MAJOR) count = __reduce_add_sync(~0u, count);
      if (!K_MAJOR || threadIdx.x % 32 == 0) atomicAdd(&strip.tiny.own(row(i)), count);
    }
  }
};

template <bool K_MAJOR, bool SEVERAL>
__device__ void split_strip(const Operand& operand, int index, int parts, Strip& strip) {
  const int batch = BATCHED ? blockIdx.y : 0;
  const Repack<float> of_batch = operand.repack.of(batch, 2);
  const Repack<float>& job = BATCHED ? of_batch : operand.repack;  // A copy costs registers.
  const Matrix<float>& source = job.source;
  Splitter<K_MAJOR> splitter{job, index * ROWS, strip};
  const int part = cluster_rank(), patches = cdiv(K_MAJOR ? source.inner : source.outer, TERMS);
  const int warp = threadIdx.x / 32;

  int patch = part;
#pragma unroll 1
  for (;; patch += parts) {
    splitter.load(patch);
    splitter.raise_peaks();
    if (!SEVERAL || patch + parts >= patches) break;
    splitter.park();
  }
  __syncthreads();
  if (parts > 1) cluster_wait();
  if (warp < parts && warp != part) strip.peaks.send_to(warp);
  const auto larger = [](unsigned x, unsigned y) { return max(x, y); };
  const float root = Range::root_for(strip.peaks.gather(parts, larger));

  // Backwards: the last patch is still in the registers, the one before it is parked, and L2 may
  // have the next.
#pragma unroll 1
  for (bool is_parked = true;; is_parked = false) {
    splitter.split(patch, Range::scale_for(root));
    if (!SEVERAL || (patch -= parts) < 0) break;
    if (is_parked) splitter.unpark();
    else splitter.load(patch);
  }
  __syncthreads();
  if (warp > 0) return;
  if (part > 0) return strip.tiny.send_to(0);
  const auto sum = [](unsigned x, unsigned y) { return x + y; };
  Range* ranges = operand.ranges + Range::first_of(batch, K_MAJOR ? source.outer : source.inner);
  const Range range{root, strip.tiny.gather(parts, sum)};
  if (threadIdx.x < ROWS) ranges[index * ROWS + threadIdx.x] = range;
}

// A cluster has `parts` blocks, and no more than there are patches along k. If it has fewer, a
// block takes SEVERAL.
template <bool A_K_MAJOR, bool B_K_MAJOR, bool SEVERAL>
__global__ void __launch_bounds__(PATCH_THREADS, 4)
split(const __grid_constant__ Operand a, const __grid_constant__ Operand b, int strips_of_a,
      Divisor parts) {
  __shared__ Strip strip;
  const int index = parts.quotient(blockIdx.x);
  if (threadIdx.x < 64) (threadIdx.x < 32 ? strip.peaks : strip.tiny).initialize(parts.value - 1);
  if (parts.value > 1) cluster_arrive();
  __syncthreads();
  await_previous_kernel();
  if (index < strips_of_a) split_strip<A_K_MAJOR, SEVERAL>(a, index, parts.value, strip);
  else split_strip<B_K_MAJOR, SEVERAL>(b, index - strips_of_a, parts.value, strip);
}
