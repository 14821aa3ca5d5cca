/* Each block owns 16 units. Eight warps hold their weights, split by depth; four more add up and apply the gates.
 * A team of blocks owns every unit. Where several teams fit they divide the rows, so that each block reads fewer.
 *
 * Blocks pass h and m through a buffer that has a place for every token and starts filled with a NaN that rounding
 * never produces. Readers poll the data itself, so a step costs one trip through L2 and needs no fence. */
#include "ops/recurrent/hopper/resident_job.cuh"
#include "ops/recurrent/hopper/sync.cuh"

namespace ls_hopper {
namespace {

constexpr int MULTIPLYING_WARPS = 8;
constexpr int MULTIPLIERS = MULTIPLYING_WARPS * WARP, FINISHERS = WARPGROUP, THREADS = MULTIPLIERS + FINISHERS;
constexpr int BLOCK_UNITS = 16, PASS_ROWS = MMA_ROWS;
static_assert(BLOCK_UNITS * PASS_ROWS == FINISHERS);
constexpr int WIDE_UNITS = MOST_GRID_BLOCKS * BLOCK_UNITS, NARROW_UNITS = WIDE_UNITS / 2;
constexpr int REGISTER_FRAGMENTS = 16;
constexpr int MAX_PASSES = 4; /* of a team in a step; about where the tile kernel catches up */
constexpr uint32_t UNWRITTEN = 0xffffffff;

__device__ bool is_incomplete(uint4 octet) {
    return max(max(octet.x, octet.y), max(octet.z, octet.w)) == UNWRITTEN;
}

__device__ uint4 poll(const uint4 *from) {
    uint4 octet;
    asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(octet.x), "=r"(octet.y), "=r"(octet.z), "=r"(octet.w)
                 : "l"(from));
    return octet;
}

enum Meeting { SUMS_WRITTEN = 1, RESULTS_PASSED };

__device__ void meet(Meeting meeting) {
    __syncwarp();
    asm volatile("bar.sync %0, %1;" ::"r"((int)meeting), "n"(THREADS) : "memory");
}

/* A block's shared memory, and its two roles. A strip is 16 columns; the cell's are each unit's gates in turn. */
template <class T, int MostUnits, bool Multiplicative> struct Block {
    static constexpr int CHUNKS = MostUnits / CHUNK_DEPTH / MULTIPLYING_WARPS; /* for each warp */
    static constexpr int CELL_STRIPS = LS_GATES * BLOCK_UNITS / MMA_COLUMNS, MIX_STRIP = CELL_STRIPS;
    static constexpr int STRIPS = CELL_STRIPS + Multiplicative, REGISTER_STRIPS = REGISTER_FRAGMENTS / CHUNKS;
    static constexpr int SUM_PITCH = LS_GATES * BLOCK_UNITS + 4; /* padded against bank conflicts */
    using Registers = Fragment[REGISTER_STRIPS][CHUNKS];

    uint4 spilled[LS_MAX((STRIPS - REGISTER_STRIPS) * CHUNKS, 1)][2][MULTIPLIERS];
    float partial_sums[2][MULTIPLYING_WARPS][PASS_ROWS][SUM_PITCH];

    struct Step {
        int token, rows, next_rows;
    };

    /* The team's passes start at these rows. */
    static __device__ int first_pass() { return blockIdx.y * PASS_ROWS; }
    static __device__ int next_pass(int row) { return row + gridDim.y * PASS_ROWS; }

    /* Calls visit(step, first row, buffer of partial sums, whether it is the cell) in the same order for both roles. */
    template <class Visit> static __device__ void for_each_pass(const ResidentJob &job, Visit visit) {
        auto rows_at = [&](int at) {
            return at < job.steps ? __ldg(job.offsets + at + 1) - __ldg(job.offsets + at) : 0;
        };
        Step step = {0, rows_at(0), rows_at(1)};
        for (int at = 0, buffer = 0; at < job.steps; at++) {
            int later_rows = rows_at(at + 2);
            for (int row = first_pass(); Multiplicative && row < step.rows; row = next_pass(row))
                visit(step, row, buffer ^= 1, std::false_type{});
            for (int row = first_pass(); row < step.rows; row = next_pass(row))
                visit(step, row, buffer ^= 1, std::true_type{});
            step = {step.token + step.rows, step.next_rows, later_rows};
        }
    }

    /* The other blocks' results are due when this one's are, and polling for them earlier only slows their stores. */
    static __device__ void hold_polling(Step step) {
        if (step.rows <= next_pass(first_pass())) meet(RESULTS_PASSED);
    }

    static __device__ int own_octet(int chunk) {
        return (chunk * MULTIPLYING_WARPS + threadIdx.x / WARP) * (CHUNK_DEPTH / OCTET) + threadIdx.x % 4;
    }

    static __device__ Fragment load_fragment(const PackedLayer &layer, int strip, int chunk) {
        int depth = own_octet(chunk) * OCTET, first_unit = blockIdx.x * BLOCK_UNITS;
        if (depth >= layer.units) return {};
        auto load = [&](int column) {
            if (strip == MIX_STRIP) return __ldg(layer.mix.octet(first_unit + column, depth));
            column += strip * MMA_COLUMNS;
            int slot = gate_slot(first_unit + column / LS_GATES, column % LS_GATES);
            return __ldg(layer.cell.octet(slot, layer.x_blocks * BLOCK_DEPTH + depth));
        };
        return interleave(load(threadIdx.x % WARP / 4), load(threadIdx.x % WARP / 4 + 8));
    }

    __device__ void load_weights(const PackedLayer &layer, Registers &registers) {
#pragma unroll
        for (int strip = STRIPS - 1; strip >= 0; strip--)
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; chunk++) {
                Fragment fragment = load_fragment(layer, strip, chunk);
                if (strip < REGISTER_STRIPS) {
                    registers[strip][chunk] = fragment;
                } else {
                    spilled[(strip - REGISTER_STRIPS) * CHUNKS + chunk][0][threadIdx.x] = fragment.first;
                    spilled[(strip - REGISTER_STRIPS) * CHUNKS + chunk][1][threadIdx.x] = fragment.second;
                }
            }
    }

    __device__ Fragment fragment_at(const Registers &registers, int strip, int chunk) const {
        if (strip < REGISTER_STRIPS) return registers[strip][chunk];
        const auto &halves = spilled[(strip - REGISTER_STRIPS) * CHUNKS + chunk];
        return {halves[0][threadIdx.x], halves[1][threadIdx.x]};
    }

    static __device__ void receive(uint4 (&octets)[CHUNKS], const uint4 *passed, int units, int rows, int first_row) {
        int row = first_row + threadIdx.x % WARP / 4;
        auto fetch = [&](int chunk) { return poll(passed + own_octet(chunk) * rows + row); };
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++)
            octets[chunk] = own_octet(chunk) * OCTET < units && row < rows ? fetch(chunk) : uint4{};
        spin_until([&] {
            bool complete = true;
#pragma unroll
            for (uint4 octet : octets) complete &= !is_incomplete(octet);
            if (complete) return true;
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; chunk++)
                if (is_incomplete(octets[chunk])) octets[chunk] = fetch(chunk);
            return false;
        });
        __syncwarp();
    }

    __device__ void multiply(const ResidentJob &job) {
        Registers registers;
        load_weights(job.layer, registers);
        const int units = job.layer.units;
        for_each_pass(job, [&](Step step, int first_row, int buffer, auto is_cell) {
            constexpr int FIRST = is_cell.value ? 0 : MIX_STRIP, COUNT = is_cell.value ? CELL_STRIPS : 1;
            const uint4 *passed = Multiplicative && is_cell.value ? job.passed_m : job.passed_h;
            uint4 octets[CHUNKS];
            receive(octets, passed + step.token * (units / OCTET), units, step.rows, first_row);
            float4 sums[COUNT] = {};
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; chunk++)
#pragma unroll
                for (int strip = 0; strip < COUNT; strip++) {
                    Fragment weights = fragment_at(registers, FIRST + strip, chunk);
                    mma<T>(sums[strip], weights.first, octets[chunk].x, octets[chunk].y);
                    mma<T>(sums[strip], weights.second, octets[chunk].z, octets[chunk].w);
                }
#pragma unroll
            for (int strip = 0; strip < COUNT; strip++) {
                int row = threadIdx.x % 4 * 2, column = strip * MMA_COLUMNS + threadIdx.x % WARP / 4;
                auto &to = partial_sums[buffer][threadIdx.x / WARP];
                to[row][column] = sums[strip].x;
                to[row + 1][column] = sums[strip].y;
                to[row][column + 8] = sums[strip].z;
                to[row + 1][column + 8] = sums[strip].w;
            }
            meet(SUMS_WRITTEN);
            hold_polling(step);
        });
    }

    /* Even threads get their own and their neighbour's value. */
    static __device__ uint32_t pair_up(float value) {
        return round_pair<T>(value, __shfl_down_sync(ALL_LANES, value, 1));
    }

    __device__ void finish(const ResidentJob &job) {
        const int units = job.layer.units, own_row = (threadIdx.x - MULTIPLIERS) / BLOCK_UNITS,
                  own_unit = threadIdx.x % BLOCK_UNITS;
        const int unit = blockIdx.x * BLOCK_UNITS + own_unit;
        auto pass_on = [&](uint4 *passed, int token, int rows, int row, uint32_t pair) {
            uint32_t *to =
                (uint32_t *)(passed + token * (units / OCTET) + unit / OCTET * rows + row) + unit % OCTET / 2;
            if (unit % 2 == 0 && row < rows) asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(pair));
        };
        const int first_rows = job.first_rows;
        for (int first_row = first_pass(); first_row < first_rows; first_row = next_pass(first_row)) {
            int row = first_row + own_row;
            float h = row < first_rows ? (float)((const T *)job.h)[row * units + unit] : 0;
            pass_on(job.passed_h, 0, first_rows, row, pair_up(h));
        }
        for_each_pass(job, [&](Step step, int first_row, int buffer, auto is_cell) {
            int row = min(first_row + own_row, step.rows - 1), token = step.token + row;
            bool is_live = first_row + own_row < step.rows;
            size_t table_row = job.ids ? __ldg(job.ids + token) : token;
            if constexpr (is_cell.value) {
                const float *table = job.layer.cell_table + table_row * job.layer.cell.slots;
                float4 z = {table[gate_slot(unit, LS_GATE_I)], table[gate_slot(unit, LS_GATE_F)],
                            table[gate_slot(unit, LS_GATE_G)], table[gate_slot(unit, LS_GATE_O)]};
                float c = is_live ? job.c[row * units + unit] : 0;
                meet(SUMS_WRITTEN);
#pragma unroll
                for (auto &sums : partial_sums[buffer]) {
                    float4 part = ((const float4 *)sums[own_row])[own_unit];
                    z = {z.x + part.x, z.y + part.y, z.z + part.z, z.w + part.w};
                }
                uint32_t h = pair_up(!Multiplicative && job.gru ? advance_gru(z.x, z.y, z.z, z.w, c)
                                                                : advance_cell(z.x, z.y, z.z, z.w, c));
                pass_on(job.passed_h, step.token + step.rows, step.next_rows, first_row + own_row, h);
                hold_polling(step);
                if (is_live) job.c[row * units + unit] = c;
                if (is_live && unit % 2 == 0) {
                    if (job.sequence) *(uint32_t *)(job.sequence + token * units + unit) = h;
                    if (row >= step.next_rows) *(uint32_t *)(job.h + row * units + unit) = h;
                }
            } else {
                float factor = job.layer.mix_table[table_row * units + unit], sum = 0;
                meet(SUMS_WRITTEN);
#pragma unroll
                for (auto &sums : partial_sums[buffer]) sum += sums[own_row][own_unit];
                pass_on(job.passed_m, step.token, step.rows, first_row + own_row, pair_up(sum * factor));
                hold_polling(step);
            }
        });
    }
};

template <class B> __global__ void __launch_bounds__(THREADS, 1) run_steps(const __grid_constant__ ResidentJob job) {
    extern __shared__ __align__(16) char shared[];
    B &block = *(B *)shared;
    if (__shfl_sync(ALL_LANES, threadIdx.x, 0) < MULTIPLIERS) {
        grow_registers<216>();
        block.multiply(job);
    } else {
        shrink_registers<72>();
        block.finish(job);
    }
}

template <class B> cudaError_t launch(const ResidentJob &job, dim3 blocks, cudaStream_t stream) {
    cudaError_t code = cudaFuncSetAttribute(run_steps<B>, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(B));
    void *arguments[] = {(void *)&job};
    if (code != cudaSuccess) return code;
    return cudaLaunchCooperativeKernel(run_steps<B>, blocks, THREADS, arguments, sizeof(B), stream);
}

template <class T> auto launcher(int units, bool multiplicative) {
    if (units <= NARROW_UNITS)
        return multiplicative ? launch<Block<T, NARROW_UNITS, true>> : launch<Block<T, NARROW_UNITS, false>>;
    return multiplicative ? launch<Block<T, WIDE_UNITS, true>> : launch<Block<T, WIDE_UNITS, false>>;
}

int teams_that_fit(int units, int multiprocessors) {
    return LS_MIN(multiprocessors, MOST_GRID_BLOCKS) * BLOCK_UNITS / units;
}

} // namespace

int grid_row_limit(int units, int multiprocessors) {
    return teams_that_fit(units, multiprocessors) * MAX_PASSES * PASS_ROWS;
}

cudaError_t launch_grid(const ls_cuda_context &cuda, ls_dtype precision, const ResidentJob &job) {
    int units = job.layer.units;
    int teams = LS_MIN(teams_that_fit(units, cuda.multiprocessors), LS_CEIL_DIV(job.first_rows, PASS_ROWS));
    size_t passed_bytes = (size_t)job.tokens * units * OPERAND_BYTES * (job.multiplicative ? 2 : 1);
    cudaError_t code = cudaMemsetAsync(job.passed_h, UNWRITTEN & 0xff, passed_bytes, cuda.stream);
    auto start = (precision == LS_F16 ? launcher<__half> : launcher<__nv_bfloat16>)(units, job.multiplicative);
    return code == cudaSuccess ? start(job, dim3(units / BLOCK_UNITS, teams), cuda.stream) : code;
}

} // namespace ls_hopper
