/* What the two kernels that keep their weights on chip are told, and how they multiply. */
#ifndef LS_OPS_RECURRENT_HOPPER_RESIDENT_JOB_CUH
#define LS_OPS_RECURRENT_HOPPER_RESIDENT_JOB_CUH

#include "ops/recurrent/hopper/arithmetic.cuh"
#include "ops/recurrent/hopper/layout.cuh"

namespace ls_hopper {

struct ResidentJob {
    PackedLayer layer; /* for a dense x, its tables have a row for each token */
    const int32_t *ids, *offsets;
    int steps, first_rows, tokens;
    bool multiplicative, gru;
    uint16_t *h, *sequence;
    float *c;
    uint4 *passed_h, *passed_m; /* the grid kernel's: for each step, [octet of units][row] */
};

constexpr int MMA_COLUMNS = 16, MMA_ROWS = 8;
constexpr int CHUNK_DEPTH = 32; /* two mma instructions, fed by one 16-byte load a thread */
constexpr int MOST_CLUSTER_BLOCKS = 8, MOST_GRID_BLOCKS = 128;

inline bool fits_a_cluster(int units) {
    return units <= MOST_CLUSTER_BLOCKS * CHUNK_DEPTH;
}

/* The row limits are the most rows for which that kernel is the faster way, and 0 where the weights do not fit. */
int cluster_row_limit(int units, int multiprocessors);
cudaError_t launch_clusters(const ls_cuda_context &cuda, ls_dtype precision, const ResidentJob &job);

int grid_row_limit(int units, int multiprocessors);
cudaError_t launch_grid(const ls_cuda_context &cuda, ls_dtype precision, const ResidentJob &job);

/* The weights of 16 columns for one chunk, in the order that mma takes them. */
struct Fragment {
    uint4 first, second;
};

/* From an octet of the thread's column and one of the eighth after it. mma wants other depths in each thread than
 * these eight in a row; but the rows are taken the same way. */
__device__ inline Fragment interleave(uint4 low, uint4 high) {
    return {{low.x, high.x, low.y, high.y}, {low.z, high.z, low.w, high.w}};
}

template <class T> __device__ inline void mma(float4 &sums, uint4 weights, uint32_t low, uint32_t high) {
#define LS_MMA(types)                                                                                                  \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." types ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"            \
        " {%0, %1, %2, %3};"                                                                                           \
        : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)                                                       \
        : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "r"(low), "r"(high))
    if constexpr (is_fp16<T>)
        LS_MMA("f16.f16");
    else
        LS_MMA("bf16.bf16");
}

} // namespace ls_hopper
#endif
