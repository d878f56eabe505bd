// Enough of MUSA's kernel language for a host compiler. libmusa.cpp runs one block at a time, so
// a static variable serves as shared memory.
#pragma once

#include <stddef.h>

#include <utility>

#define __global__
#define __device__
#define __host__
#define __shared__ static
#define __launch_bounds__(...)

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();

enum musaError_t { musaSuccess, musaErrorInvalidValue };
using musaStream_t = void *;
musaError_t musaGetLastError();
const char *musaGetErrorString(musaError_t);

// A kernel with copies of its arguments.
struct Bound {
    virtual void run() = 0;
    virtual ~Bound() = default;
};

template <class Call>
Bound *bound(Call call) {
    struct Closure : Bound {
        Call call;
        Closure(Call call) : call(call) {}
        void run() override { call(); }
    };
    return new Closure(call);
}

void launch_from_host(Bound *, dim3 grid, dim3 block);

// mcc.py turns `kernel<<<grid, block>>>(arguments)` into `kernel << Configuration{...}(arguments)`.
struct Configuration {
    dim3 grid, block;
    size_t shared;
    musaStream_t stream;

    template <class... Arguments>
    auto operator()(Arguments... arguments) {
        return std::pair(*this, [=](auto kernel) { kernel(arguments...); });
    }
};

template <class... Parameters, class Call>
void operator<<(void (*kernel)(Parameters...), std::pair<Configuration, Call> launch) {
    launch_from_host(bound([=] { launch.second(kernel); }), launch.first.grid, launch.first.block);
}

template <class... Parameters, size_t... I>
Bound *unpack(void (*kernel)(Parameters...), void **addresses, std::index_sequence<I...>) {
    return [=](Parameters... values) {
        return bound([=] { kernel(values...); });
    }(*(Parameters *)addresses[I]...);
}

template <class... Parameters>
Bound *unpack(void (*kernel)(Parameters...), void **addresses) {
    return unpack(kernel, addresses, std::index_sequence_for<Parameters...>());
}

// What an image tells the driver, which cannot read a kernel's signature from it.
#define EXPORT_KERNEL(...)                                                 \
    extern "C" void *exported_kernel() { return (void *)__VA_ARGS__; }     \
    extern "C" Bound *exported_unpack(void **addresses) { return unpack(__VA_ARGS__, addresses); }
