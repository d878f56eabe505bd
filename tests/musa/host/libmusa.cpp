// A libmusa.so whose cards are the host. Two variables make it misbehave:
//   STAND_IN_CARDS=2             the number of cards
//   STAND_IN_FAIL=muInit:100     a call, and the error that it returns
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#include "musa_runtime.h"
#include "stream.h"

namespace {

enum { INVALID_VALUE = 1, INVALID_IMAGE = 200, INVALID_CONTEXT = 201, NOT_FOUND = 500 };

const std::map<int, const char *> ERRORS = {
    {1, "MUSA_ERROR_INVALID_VALUE"},     {2, "MUSA_ERROR_OUT_OF_MEMORY"},
    {100, "MUSA_ERROR_NO_DEVICE"},       {200, "MUSA_ERROR_INVALID_IMAGE"},
    {201, "MUSA_ERROR_INVALID_CONTEXT"}, {500, "MUSA_ERROR_NOT_FOUND"},
    {700, "MUSA_ERROR_ILLEGAL_ADDRESS"}, {701, "MUSA_ERROR_LAUNCH_OUT_OF_RESOURCES"},
};

constexpr size_t MEMORY = 4ul << 30;
constexpr int USUAL_SHARED = 48 << 10;
const std::map<int, int> DEVICE_ATTRIBUTES = {
    {1, 1024}, {2, 1024}, {3, 1024}, {4, 64},  // Threads: in all, and along each axis.
    {5, 65535}, {6, 65535}, {7, 65535},        // Blocks.
    {8, USUAL_SHARED}, {97, 72 << 10},         // Shared memory: at once, and on request.
    {10, 128}, {38, 1 << 20},                  // A warp, and L2.
    {75, 2}, {76, 2},                          // mp_22.
};
const std::map<int, int> KERNEL_ATTRIBUTES = {{0, 1024}, {1, 0}, {4, 24}};

struct Function {
    Bound *(*unpack)(void **);
    unsigned max_shared = USUAL_SHARED;
};

bool has_context;

int planted_error(std::string call) {
    const char *plan = getenv("STAND_IN_FAIL");
    call += ':';
    return plan && !strncmp(plan, call.data(), call.size()) ? atoi(plan + call.size()) : 0;
}

template <class Value>
int look_up(const std::map<int, Value> &table, int key, Value *value) {
    return table.count(key) ? (*value = table.at(key), 0) : INVALID_VALUE;
}

}  // namespace

#define ENTER if (int error = planted_error(__func__)) return error
#define ENTER_CONTEXT ENTER; if (!has_context) return INVALID_CONTEXT

extern "C" {

int muInit(unsigned flags) { ENTER; return flags ? INVALID_VALUE : 0; }
int muDriverGetVersion(int *version) { *version = 40300; return 0; }
int muGetErrorName(int error, const char **name) { return look_up(ERRORS, error, name); }
int muGetErrorString(int, const char **text) { *text = "as the stand-in was told"; return 0; }

int muDeviceGetCount(int *count) {
    const char *cards = getenv("STAND_IN_CARDS");
    *count = cards ? atoi(cards) : 1;
    return 0;
}
int muDeviceGet(int *card, int index) { *card = index; return 0; }
int muDeviceGetName(char *name, int size, int) { snprintf(name, size, "MTT Stand-in"); return 0; }
int muDeviceTotalMem_v2(size_t *bytes, int) { *bytes = MEMORY; return 0; }
int muDeviceGetAttribute(int *out, int key, int) { return look_up(DEVICE_ATTRIBUTES, key, out); }
int muDeviceGetUuid(char *uuid, int card) {
    ENTER;
    memset(uuid, 0, 16);
    uuid[15] = card + 1;
    return 0;
}
int muDeviceGetPCIBusId(char *id, int size, int card) {
    snprintf(id, size, "0000:%02x:00.0", card + 1);
    return 0;
}

int muDevicePrimaryCtxRetain(void **context, int) { *context = &has_context; return 0; }
int muCtxPushCurrent_v2(void *context) { has_context = context == &has_context; return 0; }
int muCtxSynchronize() { ENTER_CONTEXT; drain(); return 0; }

int muMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = MEMORY; return 0; }
int muMemAlloc_v2(void **memory, size_t bytes) {
    ENTER_CONTEXT;
    return posix_memalign(memory, 256, bytes) ? 2 : 0;
}
int muMemFree_v2(void *memory) { drain(); free(memory); return 0; }
int muMemHostAlloc(void **memory, size_t bytes, unsigned) { *memory = malloc(bytes); return 0; }
int muMemHostGetDevicePointer_v2(void **mapped, void *host, unsigned) { *mapped = host; return 0; }
int muMemcpyHtoD_v2(void *to, void *from, size_t n) { drain(); memcpy(to, from, n); return 0; }
int muMemcpyDtoH_v2(void *to, void *from, size_t n) { drain(); memcpy(to, from, n); return 0; }
int muMemcpyDtoDAsync_v2(void *to, void *from, size_t bytes, void *) {
    enqueue([=] { memmove(to, from, bytes); });
    return 0;
}
int muMemsetD8Async(void *to, unsigned char value, size_t bytes, void *) {
    enqueue([=] { memset(to, value, bytes); });
    return 0;
}

int muModuleLoadData(void **module, const size_t *image) {
    ENTER_CONTEXT;
    const int file = memfd_create("image", MFD_CLOEXEC);  // Left open, so that no name repeats.
    if (write(file, image + 1, image[0]) < 0) return INVALID_IMAGE;
    *module = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
    return *module ? 0 : INVALID_IMAGE;
}
int muModuleGetFunction(Function **function, void *module, const char *name) {
    const auto exported = (void *(*)())dlsym(module, "exported_kernel");
    if (dlsym(module, name) != exported()) return NOT_FOUND;
    *function = new Function{(Bound *(*)(void **))dlsym(module, "exported_unpack")};
    return 0;
}
int muFuncGetAttribute(int *out, int key, void *) { return look_up(KERNEL_ATTRIBUTES, key, out); }
int muFuncSetAttribute(Function *function, int key, int value) {
    return key == 8 ? (function->max_shared = value, 0) : INVALID_VALUE;
}
int muLaunchKernel(Function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned x, unsigned y, unsigned z, unsigned shared, void *stream,
                   void **arguments, void **extra) {
    ENTER_CONTEXT;
    if (shared > function->max_shared || stream || extra) return INVALID_VALUE;
    launch_from_host(function->unpack(arguments), {grid_x, grid_y, grid_z}, {x, y, z});
    return musaGetLastError();
}

int muEventCreate(long long **event, unsigned) { ENTER_CONTEXT; *event = new long long; return 0; }
int muEventRecord(long long *event, void *) { enqueue([=] { *event = nanoseconds(); }); return 0; }
int muEventSynchronize(long long *) { drain(); return 0; }
int muEventElapsedTime(float *milliseconds, long long *start, long long *end) {
    *milliseconds = (*end - *start) / 1e6;
    return 0;
}
}
