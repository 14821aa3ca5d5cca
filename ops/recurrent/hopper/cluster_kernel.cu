/* A cluster runs eight rows of a narrow layer by itself. Each of its blocks owns 32 units, and each warp eight, with
 * their weights in registers. Warps store h and m straight into every block's shared memory, so no step waits for L2.
 *
 * Exchanges take turns in two buffers. A warp sends only after it has read the exchange before, and an exchange is
 * complete only when all have sent, so a buffer is never overwritten while it is being read. */
#include "ops/recurrent/hopper/resident_job.cuh"
#include "ops/recurrent/hopper/sync.cuh"

namespace ls_hopper {
namespace {

constexpr int BLOCK_UNITS = CHUNK_DEPTH, QUAD = 4, THREADS = BLOCK_UNITS / OCTET * WARP;
constexpr int BLOCKS_TOGETHER = 2; /* on a multiprocessor */
constexpr int MAX_WAVES = 2, MAX_ROWS = 256;

/* A thread has two places in mma: it sums one unit for two rows, and it holds one octet of one row. */
__device__ int group_of_thread() {
    return threadIdx.x % WARP / QUAD;
}
__device__ int place_in_quad() {
    return threadIdx.x % QUAD;
}
__device__ int first_unit_of_warp() {
    return blockIdx.x * BLOCK_UNITS + threadIdx.x / WARP * OCTET;
}

/* Of the cluster's own rows. */
struct Step {
    int token, rows;
};

/* What x gives a thread's unit in its two rows. */
struct Inputs {
    float4 gates[2]; /* i and f, then g and o, as mma holds them */
    float2 factors;
};

struct Buffer {
    uint4 octets[MOST_CLUSTER_BLOCKS][MMA_ROWS][QUAD];
    Barrier arrived;
};

/* A quad shares out the blocks that its octet goes to. */
class Exchange {
  public:
    __device__ explicit Exchange(Buffer (&buffers)[2]) : buffers(buffers) {
        for (Buffer &buffer : buffers) {
            for (int chunk = threadIdx.x / WARP; chunk < MOST_CLUSTER_BLOCKS; chunk += THREADS / WARP)
                buffer.octets[chunk][group_of_thread()][place_in_quad()] = {};
            if (threadIdx.x == 0) buffer.arrived.init(1);
        }
        for (int i = 0; i < TARGETS; i++) {
            int rank = min(i * QUAD + place_in_quad(), gridDim.x - 1);
            octet_at[i] = cluster_address(&buffers->octets[blockIdx.x][group_of_thread()][threadIdx.x / WARP], rank);
            barrier_at[i] = cluster_address(&buffers->arrived, rank);
        }
        sync_cluster();
    }

    __device__ void send(int rows, uint4 octet) const {
        uint32_t shift = turn.index * sizeof(Buffer);
#pragma unroll
        for (int i = 0; i < TARGETS; i++)
            if (group_of_thread() < rows && i * QUAD + place_in_quad() < gridDim.x)
                send_octet(octet_at[i] + shift, octet, barrier_at[i] + shift);
    }

    __device__ void receive(int rows, uint4 (&into)[MOST_CLUSTER_BLOCKS]) {
        Buffer &buffer = buffers[turn.index];
        if (threadIdx.x == 0) buffer.arrived.arrive_expecting(rows * gridDim.x * QUAD * sizeof(uint4));
        buffer.arrived.wait(turn.parity);
        __syncwarp();
#pragma unroll
        for (int chunk = 0; chunk < MOST_CLUSTER_BLOCKS; chunk++)
            into[chunk] = buffer.octets[chunk][group_of_thread()][place_in_quad()];
        turn.advance();
    }

  private:
    static constexpr int TARGETS = MOST_CLUSTER_BLOCKS / QUAD;
    Buffer *buffers;
    uint32_t octet_at[TARGETS], barrier_at[TARGETS];
    Cursor<2> turn;
};

/* From a unit's values in two rows to a row's values of eight units. */
template <class T> __device__ uint4 gather_octet(float first_row, float second_row) {
    uint32_t pair;
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
                 : "=r"(pair)
                 : "r"(round_pair<T>(first_row, second_row)));
    auto from = [&](int place) { return __shfl_sync(ALL_LANES, pair, place, QUAD); };
    return {from(0), from(1), from(2), from(3)};
}

template <class T, bool Multiplicative> struct Warp {
    const ResidentJob &job;
    const int unit = first_unit_of_warp() + group_of_thread();
    Fragment cell[2][MOST_CLUSTER_BLOCKS],
        mix[MOST_CLUSTER_BLOCKS / 2]; /* the mix has eight columns, so two chunks share a fragment */

    /* Chunks past the layer's depth meet zeros, so any of its weights will do for them. */
    __device__ uint4 load_octet(const Weights &weights, int slot, int first_block, int chunk) const {
        const uint4 *in_first_block = weights.octet(slot, chunk % 2 * CHUNK_DEPTH + place_in_quad() * OCTET);
        int block = first_block + min(chunk / 2, job.layer.state_blocks - 1);
        return __ldg(in_first_block + block * (PANEL_BLOCK_BYTES / sizeof(uint4)));
    }

    __device__ void load_weights() {
        const PackedLayer &layer = job.layer;
#pragma unroll
        for (int chunk = 0; chunk < MOST_CLUSTER_BLOCKS; chunk++) {
            auto gate = [&](int index) {
                return load_octet(layer.cell, gate_slot(unit, index), layer.x_blocks, chunk);
            };
            cell[0][chunk] = interleave(gate(LS_GATE_I), gate(LS_GATE_F));
            cell[1][chunk] = interleave(gate(LS_GATE_G), gate(LS_GATE_O));
            if (Multiplicative && chunk % 2 == 0)
                mix[chunk / 2] =
                    interleave(load_octet(layer.mix, unit, 0, chunk), load_octet(layer.mix, unit, 0, chunk + 1));
        }
    }

    __device__ int offset_at(int at) const {
        return __ldg(job.offsets + min(at, job.steps));
    }

    /* Dead rows read the first token's. */
    __device__ int2 find_table_rows(Step step) const {
        auto find = [&](int row) {
            int token = row < step.rows ? step.token + row : 0;
            return job.ids ? __ldg(job.ids + token) : token;
        };
        return {find(2 * place_in_quad()), find(2 * place_in_quad() + 1)};
    }

    __device__ Inputs load_inputs(int2 table_rows) const {
        const PackedLayer &layer = job.layer;
        const float *first = layer.cell_table + (size_t)table_rows.x * layer.cell.slots + gate_slot(unit, 0),
                    *second = layer.cell_table + (size_t)table_rows.y * layer.cell.slots + gate_slot(unit, 0);
        auto gates = [&](int low, int high) {
            return float4{__ldg(first + low * GROUP_UNITS), __ldg(second + low * GROUP_UNITS),
                          __ldg(first + high * GROUP_UNITS), __ldg(second + high * GROUP_UNITS)};
        };
        Inputs inputs = {{gates(LS_GATE_I, LS_GATE_F), gates(LS_GATE_G, LS_GATE_O)}};
        if (Multiplicative)
            inputs.factors = {__ldg(layer.mix_table + (size_t)table_rows.x * layer.units + unit),
                              __ldg(layer.mix_table + (size_t)table_rows.y * layer.units + unit)};
        return inputs;
    }

    __device__ uint4 mix_state(const uint4 (&h)[MOST_CLUSTER_BLOCKS], float2 factors) const {
        float4 sums[2][2] = {};
#pragma unroll
        for (int chunk = 0; chunk < MOST_CLUSTER_BLOCKS; chunk++) {
            mma<T>(sums[chunk % 2][0], mix[chunk / 2].first, h[chunk].x, h[chunk].y);
            mma<T>(sums[chunk % 2][1], mix[chunk / 2].second, h[chunk].z, h[chunk].w);
        }
        return gather_octet<T>(((sums[0][0].x + sums[0][1].x) + (sums[1][0].z + sums[1][1].z)) * factors.x,
                               ((sums[0][0].y + sums[0][1].y) + (sums[1][0].w + sums[1][1].w)) * factors.y);
    }

    __device__ uint4 advance(const uint4 (&operand)[MOST_CLUSTER_BLOCKS], const Inputs &inputs, float2 &c) const {
        float4 sums[2][2] = {{inputs.gates[0]}, {inputs.gates[1]}}, z[2];
#pragma unroll
        for (int chunk = 0; chunk < MOST_CLUSTER_BLOCKS; chunk++)
#pragma unroll
            for (int half = 0; half < 2; half++) {
                mma<T>(sums[half][0], cell[half][chunk].first, operand[chunk].x, operand[chunk].y);
                mma<T>(sums[half][1], cell[half][chunk].second, operand[chunk].z, operand[chunk].w);
            }
#pragma unroll
        for (int half = 0; half < 2; half++) {
            auto [a, b] = sums[half];
            z[half] = {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
        }
        float2 h;
        if (!Multiplicative && job.gru)
            h = {advance_gru(z[0].x, z[0].z, z[1].x, z[1].z, c.x), advance_gru(z[0].y, z[0].w, z[1].y, z[1].w, c.y)};
        else
            h = {advance_cell(z[0].x, z[0].z, z[1].x, z[1].z, c.x), advance_cell(z[0].y, z[0].w, z[1].y, z[1].w, c.y)};
        return gather_octet<T>(h.x, h.y);
    }

    /* Offsets lead to ids and those to inputs, so each is loaded a step before the next needs it. */
    __device__ void run(Exchange &exchange) const {
        const int units = job.layer.units, first_row = blockIdx.y * MMA_ROWS, row = group_of_thread(),
                  origin = offset_at(0), summed_row = 2 * place_in_quad();
        auto between = [&](int start, int end) {
            return Step{start - origin + first_row, max(0, min(end - start - first_row, MMA_ROWS))};
        };
        uint4 *own_h = (uint4 *)(job.h + (first_row + row) * units + first_unit_of_warp());
        float *own_c = job.c + (first_row + summed_row) * units + unit;
        int later_start = offset_at(2), later_end = offset_at(3);
        Step step = between(origin, offset_at(1)), next = between(offset_at(1), later_start);
        Inputs inputs = load_inputs(find_table_rows(step));
        int2 next_table_rows = find_table_rows(next);
        float2 c = {summed_row < step.rows ? own_c[0] : 0, summed_row + 1 < step.rows ? own_c[units] : 0};
        exchange.send(step.rows, row < step.rows ? *own_h : uint4{});
        for (int at = 0; step.rows > 0; at++) {
            Step later = between(later_start, later_end);
            Inputs next_inputs = load_inputs(next_table_rows);
            next_table_rows = find_table_rows(later);
            later_start = later_end, later_end = offset_at(at + 4);

            uint4 operand[MOST_CLUSTER_BLOCKS];
            exchange.receive(step.rows, operand);
            if constexpr (Multiplicative) {
                exchange.send(step.rows, mix_state(operand, inputs.factors));
                exchange.receive(step.rows, operand);
            }
            uint4 h = advance(operand, inputs, c);
            exchange.send(next.rows, h);

            if (job.sequence && row < step.rows && place_in_quad() == 0)
                *(uint4 *)(job.sequence + (size_t)(step.token + row) * units + first_unit_of_warp()) = h;
            if (next.rows < step.rows) {
                auto ends = [&](int index) { return index >= next.rows && index < step.rows; };
                if (ends(row) && place_in_quad() == 0) *own_h = h;
                if (ends(summed_row)) own_c[0] = c.x;
                if (ends(summed_row + 1)) own_c[units] = c.y;
            }
            step = next, next = later, inputs = next_inputs;
        }
    }
};

template <class T, bool Multiplicative>
__global__ void __launch_bounds__(THREADS, BLOCKS_TOGETHER) run_cluster(const __grid_constant__ ResidentJob job) {
    __shared__ Buffer buffers[2];
    Warp<T, Multiplicative> warp = {job};
    warp.load_weights();
    Exchange exchange(buffers);
    warp.run(exchange);
    sync_cluster(); /* no block may leave while its stores to others are on their way */
}

template <class T> auto kernel_for(bool multiplicative) {
    return multiplicative ? run_cluster<T, true> : run_cluster<T, false>;
}

} // namespace

int cluster_row_limit(int units, int multiprocessors) {
    int blocks = units / BLOCK_UNITS;
    return LS_MIN(multiprocessors / blocks * BLOCKS_TOGETHER * MAX_WAVES * MMA_ROWS, MAX_ROWS);
}

cudaError_t launch_clusters(const ls_cuda_context &cuda, ls_dtype precision, const ResidentJob &job) {
    unsigned blocks = job.layer.units / BLOCK_UNITS;
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {blocks, 1, 1};
    cudaLaunchConfig_t config = {
        dim3(blocks, LS_CEIL_DIV(job.first_rows, MMA_ROWS)), THREADS, 0, cuda.stream, &cluster, 1};
    auto kernel = (precision == LS_F16 ? kernel_for<__half> : kernel_for<__nv_bfloat16>)(job.multiplicative);
    return cudaLaunchKernelEx(&config, kernel, job);
}

} // namespace ls_hopper
