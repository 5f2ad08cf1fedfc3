#include "deferring.h"

#include "kernels/cpu/cpu.h"

#include <stdlib.h>
#include <string.h>

typedef enum {
    COPY,
    CLEAR,
    SIGNAL,
    AWAIT,
    PASS,
    START,
    TO_OBJECT,
    TO_PROBE,
    TO_BASIS,
    PROBE_TERMS,
    TAKE,
    GATHER,
    SCATTER,
    SHIFT,
    UNSHIFT,
    SUM_FRAMES,
    FFT,
    MAP
} job_kind;

typedef struct job {
    struct job *next;
    job_kind kind;
    int64_t number; /* bytes, planes, a kind, or a place in the `other` queue */
    pf_queue other;
    void *to;
    const void *from;
    pf_plan *plan;
    pf_task task;
    pf_field_op op;
    pf_patch_op patches;
    pf_table_op table;
    pf_frame_terms terms;
    bool inverse;
} job;

struct pf_event {
    pf_queue queue;
    int64_t place; /* the jobs of that queue that come before it */
};

deferral deferring;
static pf_backend backend;
static pf_device *wrapped;
static struct {
    job *first, *last;
    int64_t queued, done;
} queues[PF_QUEUES];

static bool survives(void) {
    deferring.calls++;
    if (deferring.note)
        deferring.note(deferring.calls);
    if (deferring.calls == deferring.failing_call)
        pf_fail(wrapped->pool.context, PF_NO_RESOURCE, "the device failed on purpose");
    return pf_ok(wrapped->pool.context);
}

static void run_until(pf_queue queue, int64_t place);

static void run(job *work) {
    const pf_backend *cpu = &pf_cpu_backend;
    if (work->kind == COPY)
        cpu->copy(wrapped, PF_COMPUTE, work->to, work->from, work->number);
    else if (work->kind == CLEAR)
        cpu->clear(wrapped, work->to, work->number);
    else if (work->kind == AWAIT)
        run_until(work->other, work->number);
    else if (work->kind == PASS)
        cpu->pass(work->plan, &work->task);
    else if (work->kind == START)
        cpu->start_waves(work->plan, &work->task);
    else if (work->kind == TO_OBJECT)
        cpu->add_to_object(work->plan, &work->task, work->task.pass.to_object);
    else if (work->kind == TO_PROBE)
        cpu->add_to_probe(work->plan, &work->task);
    else if (work->kind == TO_BASIS)
        cpu->add_to_basis(work->plan, &work->task);
    else if (work->kind == PROBE_TERMS)
        cpu->store_probe_terms(work->plan, &work->task, work->to);
    else if (work->kind == TAKE)
        cpu->take_probe_sum(work->plan, work->op.out, work->op.reals_out);
    else if (work->kind == GATHER || work->kind == SCATTER)
        (work->kind == GATHER ? cpu->gather : cpu->scatter)(work->plan, &work->patches);
    else if (work->kind == SHIFT || work->kind == UNSHIFT)
        (work->kind == SHIFT ? cpu->shift_probe : cpu->unshift_sums)(work->plan, &work->table);
    else if (work->kind == SUM_FRAMES)
        cpu->sum_frames(work->plan, &work->task, work->terms);
    else if (work->kind == FFT)
        cpu->transform(work->plan, work->to, work->number, work->inverse);
    else if (work->kind == MAP)
        cpu->map(wrapped, (pf_map_kind)work->number, &work->op);
}

static void run_until(pf_queue queue, int64_t place) {
    while (queues[queue].done < place && queues[queue].first) {
        job *work = queues[queue].first;
        run(work);
        queues[queue].first = work->next;
        queues[queue].done++;
        free(work);
    }
}

static void enqueue(pf_queue queue, job work) {
    job *kept = survives() ? malloc(sizeof *kept) : NULL;
    if (!kept)
        return;
    *kept = work;
    *(queues[queue].first ? &queues[queue].last->next : &queues[queue].first) = kept;
    queues[queue].last = kept;
    queues[queue].queued++;
    if ((int)queue == deferring.eager_queue)
        run_until(queue, queues[queue].queued);
}

static void finish(pf_device *device, pf_queue queue) {
    survives();
    run_until(queue, queues[queue].queued);
    for (const job *work = queues[PF_COMPUTE].first; work && queue == PF_DOWNLOAD;
         work = work->next)
        deferring.overtaken_passes += work->kind == PASS;
}

static void *allocate(pf_device *device, pf_memory memory, int64_t bytes) {
    void *data = survives() ? pf_cpu_backend.allocate(device, memory, bytes) : NULL;
    return data ? memset(data, 0xff, (size_t)bytes) : NULL;
}

static void copy(pf_device *device, pf_queue queue, void *to, const void *from, int64_t bytes) {
    enqueue(queue, (job){.kind = COPY, .to = to, .from = from, .number = bytes});
}

static void clear(pf_device *device, void *data, int64_t bytes) {
    enqueue(PF_COMPUTE, (job){.kind = CLEAR, .to = data, .number = bytes});
}

static pf_event *make_event(pf_device *device) {
    return survives() ? PF_NEW(&device->pool, pf_event, 1) : NULL;
}

static void signal_event(pf_device *device, pf_queue queue, pf_event *event) {
    enqueue(queue, (job){.kind = SIGNAL});
    *event = (pf_event){queue, queues[queue].queued};
}

static void await_event(pf_device *device, pf_queue queue, pf_event *event) {
    if ((int)queue != deferring.ignored_waits)
        enqueue(queue, (job){.kind = AWAIT, .other = event->queue, .number = event->place});
}

static void pass(pf_plan *plan, const pf_task *task) {
    enqueue(PF_COMPUTE, (job){.kind = PASS, .plan = plan, .task = *task});
}

static void start_waves(pf_plan *plan, const pf_task *task) {
    enqueue(PF_COMPUTE, (job){.kind = START, .plan = plan, .task = *task});
}

static void add_to_object(pf_plan *plan, const pf_task *task, pf_object_sum sum) {
    enqueue(PF_COMPUTE, (job){.kind = TO_OBJECT,
                              .plan = plan,
                              .task = {task->model, task->block, {.to_object = sum}}});
}

static void add_to_probe(pf_plan *plan, const pf_task *task) {
    enqueue(PF_COMPUTE, (job){.kind = TO_PROBE, .plan = plan, .task = *task});
}

static void add_to_basis(pf_plan *plan, const pf_task *task) {
    enqueue(PF_COMPUTE, (job){.kind = TO_BASIS, .plan = plan, .task = *task});
}

static void store_probe_terms(pf_plan *plan, const pf_task *task, pf_complex *terms) {
    enqueue(PF_COMPUTE, (job){.kind = PROBE_TERMS, .plan = plan, .task = *task, .to = terms});
}

static void take_probe_sum(pf_plan *plan, pf_complex *sum, float *illumination) {
    enqueue(PF_COMPUTE,
            (job){.kind = TAKE, .plan = plan, .op = {.out = sum, .reals_out = illumination}});
}

static void gather(pf_plan *plan, const pf_patch_op *op) {
    enqueue(PF_COMPUTE, (job){.kind = GATHER, .plan = plan, .patches = *op});
}

static void scatter(pf_plan *plan, const pf_patch_op *op) {
    enqueue(PF_COMPUTE, (job){.kind = SCATTER, .plan = plan, .patches = *op});
}

static void shift_probe(pf_plan *plan, const pf_table_op *op) {
    enqueue(PF_COMPUTE, (job){.kind = SHIFT, .plan = plan, .table = *op});
}

static void unshift_sums(pf_plan *plan, const pf_table_op *op) {
    enqueue(PF_COMPUTE, (job){.kind = UNSHIFT, .plan = plan, .table = *op});
}

static void sum_frames(pf_plan *plan, const pf_task *task, pf_frame_terms request) {
    enqueue(PF_COMPUTE, (job){.kind = SUM_FRAMES, .plan = plan, .task = *task, .terms = request});
}

static void transform(pf_plan *plan, pf_complex *waves, int64_t planes, bool inverse) {
    enqueue(PF_COMPUTE,
            (job){.kind = FFT, .plan = plan, .to = waves, .number = planes, .inverse = inverse});
}

static void map(pf_device *device, pf_map_kind kind, const pf_field_op *op) {
    enqueue(PF_COMPUTE, (job){.kind = MAP, .number = kind, .op = *op});
}

static void reduce(pf_device *device, int count, const pf_reduction *reductions, double *results) {
    finish(device, PF_COMPUTE);
    pf_cpu_backend.reduce(device, count, reductions, results);
}

pf_device *defer_work(pf_device *cpu) {
    backend = pf_cpu_backend;
    backend.allocate = allocate;
    backend.copy = copy;
    backend.clear = clear;
    backend.make_event = make_event;
    backend.signal = signal_event;
    backend.await = await_event;
    backend.finish = finish;
    backend.pass = pass;
    backend.start_waves = start_waves;
    backend.add_to_object = add_to_object;
    backend.add_to_probe = add_to_probe;
    backend.add_to_basis = add_to_basis;
    backend.store_probe_terms = store_probe_terms;
    backend.take_probe_sum = take_probe_sum;
    backend.sum_frames = sum_frames;
    backend.transform = transform;
    backend.gather = gather;
    backend.scatter = scatter;
    backend.shift_probe = shift_probe;
    backend.unshift_sums = unshift_sums;
    backend.map = map;
    backend.reduce = reduce;
    memset(queues, 0, sizeof queues);
    deferring.calls = 0;
    cpu->backend = &backend;
    cpu->is_gpu = true; /* so that ranks exchange through staging buffers */
    return wrapped = cpu;
}
