// Builds the kernels in cuda_ext/ for the CPU, whole, and runs their threads one after another.
#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#define __device__
#define __global__

static struct {
    unsigned x;
} blockIdx, blockDim, threadIdx;

struct Half;
static float widen(Half value);
static void store(Half& place, float value);
static void atomicAdd(float* place, float value) { *place += value; }

#include "matches.cu"
#include "norms.cu"
#include "photo_error.cu"
#include "transfer.cu"

static float widen(Half value) {
    _Float16 narrow;
    std::memcpy(&narrow, &value.bits, 2);
    return narrow;
}

static void store(Half& place, float value) {
    _Float16 narrow = (_Float16)value;
    std::memcpy(&place.bits, &narrow, 2);
}

// Unpacks the driver's array of pointers by the kernel's own signature, so a mismatch with Python shows.
template <typename... Types, size_t... Index>
static void call(void (*kernel)(Types...), void** parameters, std::index_sequence<Index...>) {
    kernel(*(Types*)parameters[Index]...);
}

template <typename... Types>
static int run(void (*kernel)(Types...), unsigned blocks, unsigned threads, void** parameters) {
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) {
            call(kernel, parameters, std::index_sequence_for<Types...>());
        }
    }
    return 0;
}

extern "C" int launch(const char* name, unsigned blocks, unsigned threads, void** parameters) {
#define TRY(KERNEL) \
    if (std::string(name) == #KERNEL) return run(KERNEL, blocks, threads, parameters);
    TRY(match_cells)
    TRY(gather_float32_1)
    TRY(gather_float32_4)
    TRY(gather_float16_1)
    TRY(gather_float16_8)
    TRY(scatter_float32_1)
    TRY(scatter_float16_1)
    TRY(moments_across)
    TRY(errors_down)
    TRY(slopes_across)
    TRY(gradient_down)
#define TRY_NORMS(KIND) TRY(channel_sums_##KIND) TRY(apply_lines_##KIND) TRY(gated_gelu_##KIND)
    TRY(norm_lines)
    TRY_NORMS(float32_1)
    TRY_NORMS(float32_4)
    TRY_NORMS(float16_1)
    TRY_NORMS(float16_8)
    return 1;
}
