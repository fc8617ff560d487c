// Group normalisation and the gated GELU of a diffusion U-Net, on activations whose channels lie last.
// PyTorch's own group norm first copies them to the other layout. `twins.group_norm` and `twins.gated_gelu` are the
// same in PyTorch. A thread takes one pack of channels, so that neighbouring threads read neighbouring memory.
#include "common.cuh"

// The sum and the sum of squares of each channel over one run of pixels: sums[sample][run][channel][2]
template <typename T, int WIDTH>
__device__ inline void channel_sums(i64 threads, i64 packs, i64 pixels, i64 runs, const void* values, float* sums) {
    i64 me = thread_number();
    if (me >= threads) return;
    i64 pack = me % packs, run = me / packs % runs, sample = me / packs / runs;
    float sum[WIDTH] = {}, squares[WIDTH] = {};
    for (i64 pixel = run; pixel < pixels; pixel += runs) {
        Pack<T, WIDTH> mine = ((const Pack<T, WIDTH>*)values)[(sample * pixels + pixel) * packs + pack];
        for (int channel = 0; channel < WIDTH; channel++) {
            float value = widen(mine.value[channel]);
            sum[channel] += value;
            squares[channel] += value * value;
        }
    }
    for (int channel = 0; channel < WIDTH; channel++) {
        sums[2 * (me * WIDTH + channel)] = sum[channel];
        sums[2 * (me * WIDTH + channel) + 1] = squares[channel];
    }
}

// The line that normalises each channel of each sample: lines[sample][channel] is its slope and its offset.
// `sums` is [sample][channel][2]. `shift`, if given, is added to each channel first.
extern "C" __global__ void norm_lines(
    i64 threads, i64 channels, i64 per_group, i64 pixels, float eps, const float* sums, const float* shift,
    const float* weight, const float* bias, float* lines
) {
    i64 me = thread_number();
    if (me >= threads) return;
    double sum = 0, squares = 0;
    for (i64 other = me - me % per_group, end = other + per_group; other < end; other++) {
        double by = shift ? shift[other] : 0, own = sums[2 * other];
        sum += own + pixels * by;
        squares += sums[2 * other + 1] + by * (2 * own + pixels * by);
    }
    double mean = sum / (pixels * per_group), variance = fmax(squares / (pixels * per_group) - mean * mean, 0.0);
    float slope = weight[me % channels] / sqrtf((float)variance + eps);
    lines[2 * me] = slope;
    lines[2 * me + 1] = bias[me % channels] + slope * (float)((shift ? shift[me] : 0) - mean);
}

template <typename T, int WIDTH>
__device__ inline void apply_lines(
    i64 threads, i64 packs, i64 pixels, i64 runs, i64 silu, const void* values, const float* lines, void* out
) {
    i64 me = thread_number();
    if (me >= threads) return;
    i64 pack = me % packs, run = me / packs % runs, sample = me / packs / runs;
    float line[2 * WIDTH];
    for (int part = 0; part < 2 * WIDTH; part++) line[part] = lines[2 * WIDTH * (sample * packs + pack) + part];
    for (i64 pixel = run; pixel < pixels; pixel += runs) {
        i64 at = (sample * pixels + pixel) * packs + pack;
        Pack<T, WIDTH> mine = ((const Pack<T, WIDTH>*)values)[at];
        for (int channel = 0; channel < WIDTH; channel++) {
            float value = line[2 * channel] * widen(mine.value[channel]) + line[2 * channel + 1];
            store(mine.value[channel], silu ? value / (1 + expf(-value)) : value);
        }
        ((Pack<T, WIDTH>*)out)[at] = mine;
    }
}

// The first half of each row, times the GELU of its second half.
template <typename T, int WIDTH>
__device__ inline void gated_gelu(i64 threads, i64 packs, const void* values, void* out) {
    i64 me = thread_number();
    if (me >= threads) return;
    const Pack<T, WIDTH>* row = (const Pack<T, WIDTH>*)values + me + me / packs * packs;
    Pack<T, WIDTH> mine = row[0], gates = row[packs];
    for (int channel = 0; channel < WIDTH; channel++) {
        float gate = widen(gates.value[channel]);
        store(mine.value[channel], widen(mine.value[channel]) * 0.5f * gate * (1 + erff(0.70710678f * gate)));
    }
    ((Pack<T, WIDTH>*)out)[me] = mine;
}

#define NORM_KERNELS(NAME, T, WIDTH)                                                                         \
    extern "C" __global__ void channel_sums_##NAME##_##WIDTH(                                                \
        i64 threads, i64 packs, i64 pixels, i64 runs, const void* values, float* sums                        \
    ) {                                                                                                      \
        channel_sums<T, WIDTH>(threads, packs, pixels, runs, values, sums);                                  \
    }                                                                                                        \
    extern "C" __global__ void apply_lines_##NAME##_##WIDTH(                                                 \
        i64 threads, i64 packs, i64 pixels, i64 runs, i64 silu, const void* values, const float* lines,      \
        void* out                                                                                            \
    ) {                                                                                                      \
        apply_lines<T, WIDTH>(threads, packs, pixels, runs, silu, values, lines, out);                       \
    }                                                                                                        \
    extern "C" __global__ void gated_gelu_##NAME##_##WIDTH(                                                  \
        i64 threads, i64 packs, const void* values, void* out                                                \
    ) {                                                                                                      \
        gated_gelu<T, WIDTH>(threads, packs, values, out);                                                   \
    }

NORM_KERNELS(float32, float, 1)
NORM_KERNELS(float32, float, 4)
NORM_KERNELS(float16, Half, 1)
NORM_KERNELS(float16, Half, 8)
