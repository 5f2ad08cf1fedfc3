#include "kernels/cuda/shifts.h"

#include "kernels/cuda/launch.cuh"
#include "kernels/field_pixel.h"

namespace {

// Along the columns, a thread makes a strip of pixels from one reading of their inputs.
constexpr int THREADS = 128, STRIP = 8, INPUTS = STRIP + PF_SHIFT_TAPS - 1;

// Calls `use(i, index)` for `Count` indices along a line, which begin PF_SHIFT_REACH before `first`
// and wrap round.
template <int Count, class Use>
PF_DEVICE void for_each_neighbour(int first, int side, Use use) {
    int index = (first + PF_SHIFT_REACH * (side - 1)) % side;
#pragma unroll
    for (int i = 0; i < Count; i++, index = index + 1 < side ? index + 1 : 0)
        use(i, index);
}

// A thread's pixel, or the first of its strip, and its mode.
struct Place {
    int y, x;
    int64_t area, mode, probe_size;
    bool exists;

    __device__ Place(const pf_table_op &op, int rows) {
        int index = blockIdx.x * THREADS + threadIdx.x;
        y = index / op.side * rows;
        x = index % op.side;
        area = op.side * op.side;
        mode = blockIdx.y * area;
        probe_size = op.modes * area;
        exists = y < op.side;
    }
};

__global__ void __launch_bounds__(THREADS) shift_rows(const __grid_constant__ pf_table_op op) {
    Place at(op, 1);
    if (!at.exists)
        return;
    const pf_complex *row = op.probe + at.mode + at.y * op.side;
    pf_complex inputs[PF_SHIFT_TAPS];
    for_each_neighbour<PF_SHIFT_TAPS>(at.x, op.side, [&](int i, int x) { inputs[i] = row[x]; });
#pragma unroll 1
    for (int shift = 0; shift < PF_SHIFTS; shift++) {
        pf_complex sum = {};
#pragma unroll
        for (int i = 0; i < PF_SHIFT_TAPS; i++)
            sum = pf_add_scaled(sum, op.taps[shift][i], inputs[i]);
        op.halfway[shift * at.probe_size + at.mode + at.y * op.side + at.x] = sum;
    }
}

__global__ void __launch_bounds__(THREADS) shift_columns(const __grid_constant__ pf_table_op op) {
    Place at(op, STRIP);
    if (!at.exists)
        return;
    const pf_complex *column = op.halfway + blockIdx.z * at.probe_size + at.mode + at.x;
    pf_complex inputs[INPUTS];
    for_each_neighbour<INPUTS>(at.y, op.side,
                               [&](int i, int y) { inputs[i] = column[y * op.side]; });
    for (int entry = op.shifts.starts[blockIdx.z]; entry < op.shifts.starts[blockIdx.z + 1];
         entry++) {
        const float *taps = op.taps[op.shifts.along_y[entry]];
        pf_complex *out = op.table + entry * at.probe_size + at.mode + at.y * op.side + at.x;
        pf_complex sums[STRIP] = {};
#pragma unroll
        for (int i = 0; i < PF_SHIFT_TAPS * STRIP; i++)
            sums[i % STRIP] =
                pf_add_scaled(sums[i % STRIP], taps[i / STRIP], inputs[i / STRIP + i % STRIP]);
#pragma unroll
        for (int k = 0; k < STRIP; k++)
            if (at.y + k < op.side)
                out[k * op.side] = sums[k];
    }
}

__global__ void __launch_bounds__(THREADS)
    take_off_estimates(const __grid_constant__ pf_table_op op) {
    Place at(op, 1);
    int64_t pixel = at.y * op.side + at.x, index = blockIdx.z * at.probe_size + at.mode + pixel;
    if (at.exists)
        op.table[index] =
            pf_add_scaled(op.table[index], -op.illuminations[blockIdx.z * at.area + pixel],
                          op.shifted_probes[index]);
}

__global__ void __launch_bounds__(THREADS) unshift_columns(const __grid_constant__ pf_table_op op) {
    Place at(op, STRIP);
    if (!at.exists)
        return;
    pf_complex sums[STRIP] = {};
    for (int entry = op.shifts.starts[blockIdx.z]; entry < op.shifts.starts[blockIdx.z + 1];
         entry++) {
        const float *taps = op.taps[op.shifts.along_y[entry]];
        const pf_complex *column = op.table + entry * at.probe_size + at.mode + at.x;
        pf_complex inputs[INPUTS];
        for_each_neighbour<INPUTS>(at.y, op.side,
                                   [&](int i, int y) { inputs[i] = column[y * op.side]; });
#pragma unroll
        for (int i = 0; i < PF_SHIFT_TAPS * STRIP; i++)
            sums[i % STRIP] = pf_add_scaled(sums[i % STRIP], taps[PF_SHIFT_TAPS - 1 - i / STRIP],
                                            inputs[i / STRIP + i % STRIP]);
    }
    pf_complex *out = op.halfway + blockIdx.z * at.probe_size + at.mode + at.y * op.side + at.x;
#pragma unroll
    for (int k = 0; k < STRIP; k++)
        if (at.y + k < op.side)
            out[k * op.side] = sums[k];
}

PF_DEVICE float total_illumination(const pf_table_op &op, const float *first, int64_t area) {
    constexpr int AT_ONCE = 25;
    int count = pf_entry_count(&op.shifts);
    float total = 0;
    for (int done = 0; done < count; done += AT_ONCE) {
        float parts[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            parts[i] = first[min(done + i, count - 1) * area];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            total += done + i < count ? parts[i] : 0;
    }
    return total;
}

__global__ void __launch_bounds__(THREADS) unshift_rows(const __grid_constant__ pf_table_op op) {
    Place at(op, 1);
    if (!at.exists)
        return;
    int pixel = at.y * op.side + at.x;
    pf_complex sum = {};
#pragma unroll 3
    for (int shift = 0; shift < PF_SHIFTS; shift++) {
        const pf_complex *row = op.halfway + shift * at.probe_size + at.mode + at.y * op.side;
        for_each_neighbour<PF_SHIFT_TAPS>(at.x, op.side, [&](int i, int x) {
            sum = pf_add_scaled(sum, op.taps[shift][PF_SHIFT_TAPS - 1 - i], pf_fetch(row + x));
        });
    }
    if (at.mode == 0 || op.shifted_probes) {
        float illumination = total_illumination(op, op.illuminations + pixel, at.area);
        if (at.mode == 0)
            op.illumination[pixel] = illumination;
        if (op.shifted_probes)
            sum = pf_add_scaled(sum, illumination, op.probe[at.mode + pixel]);
    }
    op.sum[at.mode + pixel] = sum;
}

// A thread takes so many `rows` of a column, in each mode of each of the `planes`.
template <class Kernel>
void launch_on(pf_plan *plan, Kernel kernel, const pf_table_op *op, int rows, int planes) {
    dim3 grid(blocks_for(pf_ceil_div(op->side, rows) * op->side, THREADS), op->modes, planes);
    launch(plan->device, kernel, grid, THREADS, 0, *op);
}

} // namespace

void pf_cuda_shift_probe(pf_plan *plan, const pf_table_op *op) {
    launch_on(plan, shift_rows, op, 1, 1);
    launch_on(plan, shift_columns, op, STRIP, PF_SHIFTS);
}

void pf_cuda_unshift_sums(pf_plan *plan, const pf_table_op *op) {
    if (op->shifted_probes && pf_entry_count(&op->shifts))
        launch_on(plan, take_off_estimates, op, 1, pf_entry_count(&op->shifts));
    launch_on(plan, unshift_columns, op, STRIP, PF_SHIFTS);
    launch_on(plan, unshift_rows, op, 1, 1);
}
