// What all kernels share. Nothing here needs a CUDA header, so NVRTC compiles it with no toolkit installed.
// The kernels use no shared memory and no warp operations, so a C++ compiler can build them whole for the tests.
#pragma once

typedef long long i64;

// IEEE half precision, for storage only: sums are taken in single precision.
struct Half {
    unsigned short bits;
};

#ifdef __CUDACC__
__device__ inline float widen(Half value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

__device__ inline void store(Half& place, float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(place.bits) : "f"(value)); }
#endif

__device__ inline float widen(float value) { return value; }

__device__ inline void store(float& place, float value) { place = value; }

__device__ inline i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

// WIDTH channels, aligned so that they move in one instruction.
template <typename T, int WIDTH>
struct alignas(sizeof(T) * WIDTH) Pack {
    T value[WIDTH];
};
