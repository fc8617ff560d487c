// Dense matches between RGB-D views: the depth test (Eq. 1), the cycle test (Eq. 2) and the weights (Eq. 4).
// One thread serves one cell of one view. A first launch counts its matches and a second writes them, which costs
// less than storing every (cell, view) pair in between. `twins.match` is the same in PyTorch.
#include "common.cuh"

struct Point {
    float u, v, z;  // Pixel coordinates, and depth.
};

struct Views {
    const float* depth;      // [views, height, width]; 0 where there is no surface.
    const int* partners;     // [views, slots]; the views to test, or -1.
    const float* transfers;  // [views, slots, 2, 3, 4]; to the partner, and back.
    int height, width, rows, columns, slots;
    float depth_tolerance, cycle_tolerance, sharpness;
};

// A transfer is a 3 x 4 matrix that takes (u z, v z, z, 1) in one view to (u z, v z, z) in another.
__device__ inline Point transfer(const float* m, Point p) {
    float x = p.u * p.z, y = p.v * p.z;
    float z = m[8] * x + m[9] * y + m[10] * p.z + m[11];
    return {(m[0] * x + m[1] * y + m[2] * p.z + m[3]) / z, (m[4] * x + m[5] * y + m[6] * p.z + m[7]) / z, z};
}

__device__ inline float depth_at(const Views& s, int view, float u, float v) {
    return s.depth[((i64)view * s.height + (int)v) * s.width + (int)u];
}

// Whether the partner in `slot` sees the point `here` of `view`; if so, in which cell and with what weight.
__device__ inline bool test_partner(const Views& s, int view, int slot, Point here, int& cell, float& weight) {
    i64 pair = (i64)view * s.slots + slot;
    int other = s.partners[pair];
    if (other < 0) return false;
    const float* there_and_back = s.transfers + pair * 24;
    Point there = transfer(there_and_back, here);
    if (!(there.z > 0 && there.u >= 0 && there.u < s.width && there.v >= 0 && there.v < s.height)) return false;

    float seen = depth_at(s, other, there.u, there.v);
    float error = fabsf(there.z - seen) / there.z;
    if (!(seen > 0 && error < s.depth_tolerance)) return false;

    Point back = transfer(there_and_back + 12, {there.u, there.v, seen});
    float du = back.u - here.u, dv = back.v - here.v;
    if (!(du * du + dv * dv < s.cycle_tolerance * s.cycle_tolerance)) return false;

    cell = (other * s.rows + (int)there.v * s.rows / s.height) * s.columns + (int)there.u * s.columns / s.width;
    weight = expf(-s.sharpness * error);
    return true;
}

// With no `starts`, writes `counts`. With them, writes `sources` and `weights`; each cell's first match is itself.
extern "C" __global__ void match_cells(
    i64 cells, const float* depth, const int* partners, const float* transfers, i64 height, i64 width, i64 rows,
    i64 columns, i64 slots, float depth_tolerance, float cycle_tolerance, float sharpness, const i64* starts,
    int* counts, int* sources, float* weights
) {
    i64 me = thread_number();
    if (me >= cells) return;
    Views s = {
        depth, partners, transfers, (int)height, (int)width, (int)rows, (int)columns, (int)slots,
        depth_tolerance, cycle_tolerance, sharpness,
    };
    int column = (int)me % s.columns, row = (int)me / s.columns % s.rows, view = (int)me / s.columns / s.rows;
    Point here;  // A cell stands for the pixel at its middle.
    here.u = (2 * column + 1) * s.width / (2 * s.columns) + 0.5f;
    here.v = (2 * row + 1) * s.height / (2 * s.rows) + 0.5f;
    here.z = depth_at(s, view, here.u, here.v);

    i64 first = starts ? starts[me] : 0;
    int count = 1;
    float total = 1;
    for (int slot = 0; here.z > 0 && slot < s.slots; slot++) {
        int cell;
        float weight;
        if (!test_partner(s, view, slot, here, cell, weight)) continue;
        if (starts) {
            sources[first + count] = cell;
            weights[first + count] = weight;
        }
        count++;
        total += weight;
    }
    if (!starts) {
        counts[me] = count;
        return;
    }
    sources[first] = (int)me;
    weights[first] = 1;
    for (int match = 0; match < count; match++) weights[first + match] /= total;
}
