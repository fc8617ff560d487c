// L1 and SSIM between two pictures, and their gradient, in four passes of an 11-tap window: across and down for the
// local moments, then across and down for the slopes. A thread takes one value. `twins.photo_error` is the same in
// PyTorch. Arrays of several maps hold them one after another, `threads` values each.
#include "common.cuh"

#define PICTURES i64 threads, i64 height, i64 width, float ssim_weight, const float *drawn, const float *photo

__device__ inline float tap(int offset) { return 0.26601172f * expf(-offset * offset / 4.5f); }

// The window's sums of COUNT maps along one axis, which has this stride and length. Beyond the edge lie zeros.
template <int COUNT>
__device__ inline void window(const float* maps, i64 threads, i64 me, i64 stride, i64 length, float* sums) {
    i64 at = me / stride % length;
    for (int offset = -5; offset <= 5; offset++) {
        if (at + offset < 0 || at + offset >= length) continue;
        for (int map = 0; map < COUNT; map++) sums[map] += tap(offset) * maps[map * threads + me + offset * stride];
    }
}

extern "C" __global__ void moments_across(PICTURES, float* out) {
    i64 me = thread_number();
    if (me >= threads) return;
    i64 at = me % width;
    float sums[4] = {};
    for (int offset = -5; offset <= 5; offset++) {
        if (at + offset < 0 || at + offset >= width) continue;
        float x = drawn[me + offset], y = photo[me + offset], weight = tap(offset);
        sums[0] += weight * x;
        sums[1] += weight * y;
        sums[2] += weight * (x * x + y * y);
        sums[3] += weight * x * y;
    }
    for (int map = 0; map < 4; map++) out[map * threads + me] = sums[map];
}

extern "C" __global__ void errors_down(PICTURES, const float* moments, float* slopes, float* errors) {
    i64 me = thread_number();
    if (me >= threads) return;
    float sums[4] = {};
    window<4>(moments, threads, me, width, height, sums);
    float x = sums[0], y = sums[1], both = 2 * x * y, each = x * x + y * y;
    float a = both + 1e-4f, b = 2 * sums[3] - both + 9e-4f, c = each + 1e-4f, d = sums[2] - each + 9e-4f;
    float inverse = 1 / (c * d), ssim = a * b * inverse;
    slopes[me] = (y * (b - a) - x * ssim * (d - c)) * inverse;
    slopes[threads + me] = a * inverse;
    slopes[2 * threads + me] = -ssim / d;
    errors[me] = (1 - ssim_weight) * fabsf(drawn[me] - photo[me]) + ssim_weight * (1 - ssim);
}

extern "C" __global__ void slopes_across(PICTURES, const float* slopes, float* out) {
    i64 me = thread_number();
    if (me >= threads) return;
    float sums[3] = {};
    window<3>(slopes, threads, me, 1, width, sums);
    for (int map = 0; map < 3; map++) out[map * threads + me] = sums[map];
}

extern "C" __global__ void gradient_down(PICTURES, const float* slopes, float* gradient) {
    i64 me = thread_number();
    if (me >= threads) return;
    float sums[3] = {}, x = drawn[me], y = photo[me];
    window<3>(slopes, threads, me, width, height, sums);
    gradient[me] = (1 - ssim_weight) * ((x > y) - (x < y)) - 2 * ssim_weight * (sums[0] + y * sums[1] + x * sums[2]);
}
