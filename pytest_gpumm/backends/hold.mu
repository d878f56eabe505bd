// Keeps its stream busy until the host sets flags[0], so that all that is queued behind it runs
// back to back. A host that waits for the stream never sets it; then flags[1] says so.
extern "C" __global__ void hold(volatile int *flags, long long polls) {
    while (!flags[0]) {
        if (--polls < 0) {
            flags[1] = 1;
            return;
        }
    }
}
