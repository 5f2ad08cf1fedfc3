// What the kernels that sum over the probe share: their partial sums, and the frames of each.
#pragma once

#include "kernels/cuda/launch.cuh"

// The partial sums that a kernel adds to. They are the plan's or, with a table, its entries'.
struct ProbePartials {
    pf_complex *sums;     // Σ conj(O) wave, (count, object_modes, probe_modes, side, side)
    float *illuminations; // Σ |O|², (count, object_modes, side, side)
    int count;
    int filled; // the first so many hold sums, and what the others hold is to be replaced
};

// Returns the partial sums for a kernel that is about to add to them, and would like to have
// `wanted`.
static inline ProbePartials fill_probe_partials(pf_plan *plan, const pf_task *task, int wanted) {
    const pf_probe_table &table = task->model.table;
    if (table.count)
        return {table.sums, table.illuminations, table.count, table.has_sums ? table.count : 0};
    int filled = plan->filled_partials;
    plan->filled_partials = PF_MAX(filled, wanted);
    return {plan->partial_probe_sums, plan->partial_illuminations, wanted, filled};
}

// The block's frames that add to one partial sum. With a table, those sums are its entries'.
struct Members {
    const int64_t *listed = nullptr;
    int64_t first, step, count;

    __device__ Members(const pf_task &task, int partial, int partials) {
        const pf_probe_table &table = task.model.table;
        int64_t end = task.block.first + task.block.count;
        if (table.count) {
            pf_range all = {table.starts[partial], table.starts[partial + 1]};
            first = first_from(table.members, all, task.block.first);
            count = first_from(table.members, all, end) - first;
            listed = table.members;
        } else {
            first = task.block.first +
                    pf_wrap(partial - task.block.first - task.model.skipped, partials);
            count = pf_ceil_div(end - first, step = partials);
        }
    }

    // The first of those places in a rising list that has at least that frame. The warp searches
    // together: each lane looks at the end of another part of what is left.
    PF_DEVICE int64_t first_from(const int64_t *list, pf_range places, int64_t frame) {
        while (places.begin < places.end) {
            int64_t part = (places.end - places.begin + WARP - 1) / WARP;
            int64_t last = places.begin + (threadIdx.x % WARP + 1) * part - 1;
            places.begin +=
                part * __popc(__ballot_sync(~0U, last < places.end && list[last] < frame));
            places.end = PF_MIN(places.end, places.begin + part - 1);
        }
        return places.begin;
    }

    __device__ int64_t operator[](int64_t i) const {
        return listed ? listed[first + i] : first + i * step;
    }
};
