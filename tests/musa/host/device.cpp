// The stand-in's GPU: a stream, and blocks whose threads take turns between barriers.
#include <ucontext.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <thread>

#include "musa_runtime.h"
#include "stream.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

struct Stream {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<std::function<void()>> queue;  // Work stays in it until it is done.

    Stream() { std::thread([this] { serve(); }).detach(); }

    void serve() {
        for (std::unique_lock lock(mutex);; changed.notify_all()) {
            changed.wait(lock, [this] { return !queue.empty(); });
            auto work = std::move(queue.front());
            lock.unlock();
            work();
            lock.lock();
            queue.pop_front();
        }
    }
};
Stream &stream = *new Stream;  // Never destroyed, since its thread never ends.

constexpr unsigned MAX_THREADS = 1024;

struct Fiber {
    ucontext_t context;
    bool done;
    char stack[32 << 10];
};
Fiber fibers[MAX_THREADS], *current;
ucontext_t scheduler;
Bound *running;
musaError_t last_error;

dim3 position(unsigned i, dim3 in) { return {i % in.x, i / in.x % in.y, i / in.x / in.y}; }
unsigned volume(dim3 size) { return size.x * size.y * size.z; }

void start(Fiber &fiber) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
    fiber.context.uc_link = &scheduler;
    fiber.done = false;
    makecontext(&fiber.context, [] { running->run(), current->done = true; }, 0);
}

void run_block() {
    const unsigned threads = volume(blockDim);
    for (unsigned i = 0; i < threads; i++) start(fibers[i]);
    for (unsigned left = threads; left;) {
        for (unsigned i = 0; i < threads; i++) {
            if ((current = &fibers[i])->done) continue;
            threadIdx = position(i, blockDim);
            swapcontext(&scheduler, &current->context);
            left -= current->done;
        }
    }
}

}  // namespace

void enqueue(std::function<void()> work) {
    std::lock_guard lock(stream.mutex);
    stream.queue.push_back(std::move(work));
    stream.changed.notify_all();
}

void drain() {
    std::unique_lock lock(stream.mutex);
    stream.changed.wait(lock, [] { return stream.queue.empty(); });
}

void launch_from_host(Bound *call, dim3 grid, dim3 block) {
    std::shared_ptr<Bound> kernel(call);
    if (!volume(grid) || !volume(block) || volume(block) > MAX_THREADS) {
        last_error = musaErrorInvalidValue;
        return;
    }
    enqueue([=] {
        running = kernel.get(), gridDim = grid, blockDim = block;
        for (unsigned i = 0; i < volume(grid); i++) blockIdx = position(i, grid), run_block();
    });
}

void __syncthreads() { swapcontext(&current->context, &scheduler); }

long long nanoseconds() {
    return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

musaError_t musaGetLastError() { return std::exchange(last_error, musaSuccess); }
const char *musaGetErrorString(musaError_t) { return "invalid argument"; }
