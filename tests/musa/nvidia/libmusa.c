// A libmusa.so that forwards each mu* call to NVIDIA's cu* call of the same name.
#define LIBRARY "libcuda.so.1"
#include <string.h>

#include "forward.h"

// Every parameter is an integer or a pointer and there are at most 11, so one signature passes
// them all on. A callee ignores the words that it does not take.
#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
#define FORWARD(name)                                   \
    int mu##name(WORDS) {                               \
        static int (*target)(WORDS);                    \
        if (!target) target = find("cu" #name);         \
        return target(a, b, c, d, e, f, g, h, i, j, k); \
    }

FORWARD(Init)
FORWARD(DriverGetVersion)
FORWARD(GetErrorString)
FORWARD(DeviceGetCount)
FORWARD(DeviceGet)
FORWARD(DeviceGetName)
FORWARD(DeviceGetAttribute)
FORWARD(DeviceGetUuid_v2)
FORWARD(DeviceTotalMem_v2)
FORWARD(DevicePrimaryCtxRetain)
FORWARD(CtxPushCurrent_v2)
FORWARD(CtxSynchronize)
FORWARD(MemGetInfo_v2)
FORWARD(MemAlloc_v2)
FORWARD(MemFree_v2)
FORWARD(MemHostAlloc)
FORWARD(MemHostGetDevicePointer_v2)
FORWARD(MemcpyHtoD_v2)
FORWARD(MemcpyDtoH_v2)
FORWARD(MemcpyDtoDAsync_v2)
FORWARD(MemsetD8Async)
FORWARD(ModuleLoadData)
FORWARD(ModuleGetFunction)
FORWARD(FuncGetAttribute)
FORWARD(FuncSetAttribute)
FORWARD(LaunchKernel)
FORWARD(EventCreate)
FORWARD(EventRecord)
FORWARD(EventSynchronize)
FORWARD(EventElapsedTime)

int muGetErrorName(int error, const char **name) {
    static char renamed[128];
    int (*target)(int, const char **) = find("cuGetErrorName");
    const int status = target(error, name);
    if (status) return status;
    snprintf(renamed, sizeof renamed, "MUSA%s", *name + strlen("CUDA"));
    *name = renamed;
    return 0;
}
