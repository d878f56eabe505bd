// Keeps its stream busy until the host sets flags[0], so that all that is queued behind it runs
// back to back. A host that waits for the stream never sets it; then flags[1] says so.
__device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

extern "C" __global__ void hold(volatile int *flags, unsigned long long patience) {
    const unsigned long long start = nanoseconds();
    while (!flags[0]) {
        if (nanoseconds() - start > patience) {
            flags[1] = 1;
            return;
        }
    }
}
