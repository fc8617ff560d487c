// Weighted gather and scatter of rows (noise, features or pixels) along matches held as compressed sparse rows.
// Neighbouring threads take neighbouring channels of one row, so their reads and writes coalesce.
// `twins.gather` and `twins.scatter` are the same in PyTorch.
#include "common.cuh"

// out[row] = the sum over the row's matches of weight * values[source]
template <typename T, int WIDTH>
__device__ inline void gather(
    i64 threads, i64 packs, const void* values, const i64* starts, const int* sources, const float* weights, void* out
) {
    i64 me = thread_number();
    if (me >= threads) return;
    i64 row = me / packs, pack = me - row * packs;
    float sum[WIDTH] = {};
    for (i64 match = starts[row], end = starts[row + 1]; match < end; match++) {
        Pack<T, WIDTH> source = ((const Pack<T, WIDTH>*)values)[sources[match] * packs + pack];
        float weight = weights[match];
        for (int channel = 0; channel < WIDTH; channel++) sum[channel] += weight * widen(source.value[channel]);
    }
    Pack<T, WIDTH> result;
    for (int channel = 0; channel < WIDTH; channel++) store(result.value[channel], sum[channel]);
    ((Pack<T, WIDTH>*)out)[me] = result;
}

// out[source] += weight * values[row], for each of the row's matches. `out` is single precision.
template <typename T, int WIDTH>
__device__ inline void scatter(
    i64 threads, i64 packs, const void* values, const i64* starts, const int* sources, const float* weights, void* out
) {
    i64 me = thread_number();
    if (me >= threads) return;
    i64 row = me / packs, pack = me - row * packs;
    Pack<T, WIDTH> mine = ((const Pack<T, WIDTH>*)values)[me];
    for (i64 match = starts[row], end = starts[row + 1]; match < end; match++) {
        float* target = (float*)out + (sources[match] * packs + pack) * WIDTH;
        for (int channel = 0; channel < WIDTH; channel++) {
            atomicAdd(target + channel, weights[match] * widen(mine.value[channel]));
        }
    }
}

#define KERNEL(OPERATION, NAME, T, WIDTH)                                                                    \
    extern "C" __global__ void OPERATION##_##NAME##_##WIDTH(                                                 \
        i64 threads, i64 packs, const void* values, const i64* starts, const int* sources,                   \
        const float* weights, void* out                                                                      \
    ) {                                                                                                      \
        OPERATION<T, WIDTH>(threads, packs, values, starts, sources, weights, out);                          \
    }

KERNEL(gather, float32, float, 1)
KERNEL(gather, float32, float, 4)
KERNEL(gather, float16, Half, 1)
KERNEL(gather, float16, Half, 8)
KERNEL(scatter, float32, float, 1)
KERNEL(scatter, float16, Half, 1)
