/* The persistent kernel that runs a TileJob. One or two warpgroups multiply; the warps of one more each have a chore.
 *
 * It cannot deadlock however few of its blocks are resident: only running blocks claim tiles, in rising order, a tile
 * waits only for lower numbers, and no block waits for another's tile while it holds results back. */
#include "ops/recurrent/hopper/tile_epilogue.cuh"
#include "ops/recurrent/hopper/wgmma.cuh"

namespace ls_hopper {
namespace {

constexpr int PIPELINE_BYTES = 192 << 10; /* leaves 60 KiB of L1 for the tables */
constexpr int TICKETS = 4;
constexpr int CLAIM_AHEAD_BLOCKS = 8; /* enough to hide a claim; any earlier would hoard work that others could do */

/* A tile on its way through the block. Every thread that touches a ticket arrives for itself, in its own block:
 * racecheck does not follow an arrival that one lane makes for its warp, or one relayed through another block. */
template <int Rows> struct Ticket {
    Tile tile;
    int table_rows[Rows];
    int number;
    Barrier numbered; /* the cluster's first block has sent `number` */
    Barrier posted;   /* `tile` is filled in */
    Barrier ready;    /* so is `table_rows`, and the earlier products of the band are finished */
    Barrier stored;   /* the results are written */
    Barrier vacant;   /* the block is done with the ticket; in the first block, the whole cluster is */
};

/* A block's shared memory, and the roles that meet in it. */
template <class T, int Rows, int Slots, int Cluster> struct Block {
    static constexpr int MULTIPLIERS = Rows / WGMMA_ROWS * WARPGROUP, THREADS = MULTIPLIERS + WARPGROUP;
    static constexpr int STAGES = PIPELINE_BYTES / ((Rows + Slots) * LINE_BYTES);
    static constexpr int SUMS = WGMMA_ROWS * Slots / WARPGROUP, PIECES = 2 * Slots / GROUP_SLOTS;
    static constexpr bool LENDS_REGISTERS = Slots == PANEL_SLOTS;

    char rows[STAGES][Rows * LINE_BYTES];
    char weights[STAGES][Slots * LINE_BYTES];
    Barrier full[STAGES], empty[STAGES];
    Barrier wants_tile;
    Ticket<Rows> tickets[TICKETS];

    static __device__ int rank() { return blockIdx.x % Cluster; }
    static __device__ int lane() { return threadIdx.x % WARP; }

    __device__ void init() {
        for (int stage = 0; stage < STAGES; stage++) {
            full[stage].init(2);
            empty[stage].init(Cluster * MULTIPLIERS / WARP);
        }
        wants_tile.init(1);
        for (Ticket<Rows> &ticket : tickets) {
            ticket.numbered.init(1);
            ticket.posted.init(1);
            ticket.ready.init(WARP);
            ticket.stored.init(MULTIPLIERS);
            ticket.vacant.init(rank() == 0 ? Cluster : 1);
        }
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }

    __device__ int claim(const TileJob &job, Cursor<TICKETS> at) {
        Ticket<Rows> &ticket = tickets[at.index];
        ticket.vacant.wait(at.parity ^ 1);
        if (rank() > 0) {
            ticket.numbered.arrive_expecting(sizeof ticket.number);
            ticket.numbered.wait(at.parity);
            return ticket.number;
        }
        static_assert(TICKETS % 2 == 0);
        wants_tile.wait((at.index + 1) % 2);
        int number = atomicAdd(job.counters, 1);
        for (int other = 1; other < Cluster; other++) send_word(&ticket.number, number, ticket.numbered, other);
        return number;
    }

    /* A whole warp. */
    __device__ void schedule(const TileJob &job) {
        TileOrder<Rows, Slots, Cluster> order(job);
        for (Cursor<TICKETS> at;; at.advance()) {
            Ticket<Rows> &ticket = tickets[at.index];
            bool found = order.seek(__shfl_sync(ALL_LANES, lane() == 0 ? claim(job, at) : 0, 0));
            if (lane() == 0) {
                if (found)
                    order.describe(ticket.tile, rank());
                else
                    ticket.tile.blocks = 0;
                ticket.posted.arrive();
            }
            if (!found) return;
            ticket.posted.wait(at.parity); /* only lane 0 saw the ticket fall vacant, and a shuffle orders no memory */
#pragma unroll
            for (int row = 0; row < Rows; row += WARP)
                ticket.table_rows[row + lane()] = order.table_row(rank(), row + lane());
            if (lane() == 0)
                spin_until([&] { return load_acquiring(order.band_counter()) >= order.count_when_ready(); });
            ticket.ready.arrive();
        }
    }

    template <class Chore> __device__ void for_each_ticket(Chore chore) {
        for (Cursor<TICKETS> at;; at.advance()) {
            Ticket<Rows> &ticket = tickets[at.index];
            ticket.posted.wait(at.parity);
            if (ticket.tile.blocks == 0) return;
            chore(ticket, at.parity);
        }
    }

    /* Apart from the rows, so that weights stream in while the earlier product is still being finished. */
    __device__ void load_weights() {
        constexpr int BYTES = Slots * LINE_BYTES, SHARE = BYTES / Cluster;
        Cursor<STAGES> stage;
        for_each_ticket([&](Ticket<Rows> &ticket, int) {
            const char *from = ticket.tile.weights + rank() * SHARE;
            uint64_t policy = cache_policy(ticket.tile.evict_weights);
            for (int left = ticket.tile.blocks; left > 0; left--, from += PANEL_BLOCK_BYTES, stage.advance()) {
                empty[stage.index].wait(stage.parity ^ 1);
                full[stage.index].arrive_expecting(BYTES);
                copy_bytes<Cluster>(weights[stage.index] + rank() * SHARE, from, SHARE, full[stage.index], policy);
            }
        });
    }

    __device__ void load_rows(const TileJob &job) {
        Cursor<STAGES> stage;
        for_each_ticket([&](Ticket<Rows> &ticket, int parity) {
            const Tile tile = ticket.tile;
            for (int block = 0; block < tile.blocks; block++, stage.advance()) {
                if (block == tile.free_blocks) {
                    ticket.ready.wait(parity);
                    fence_before_copies();
                }
                empty[stage.index].wait(stage.parity ^ 1);
                full[stage.index].arrive_expecting(job.box_rows * LINE_BYTES);
                bool is_x = block < tile.x_blocks;
                copy_box(rows[stage.index], is_x ? &job.sources[SOURCE_X] : tile.state,
                         (is_x ? block : block - tile.x_blocks) * BLOCK_DEPTH, is_x ? tile.x_row : tile.state_row,
                         full[stage.index]);
                if (block == max(tile.free_blocks, tile.blocks - CLAIM_AHEAD_BLOCKS)) wants_tile.arrive();
            }
        });
    }

    /* Takes the slow device-wide fence off the multiplying warps. */
    __device__ void publish() {
        for_each_ticket([&](Ticket<Rows> &ticket, int parity) {
            int *counter = ticket.tile.band_counter;
            ticket.stored.wait(parity);
            increment_releasing(counter);
            ticket.vacant.arrive();
            if (rank() > 0) ticket.vacant.arrive_in(0);
        });
    }

    __device__ void release(int stage) {
        if constexpr (Cluster == 1) {
            if (lane() == 0) empty[stage].arrive();
        } else {
            if (lane() < Cluster) empty[stage].arrive_in(lane());
        }
    }

    /* A tile's epilogue is held back and done under the next tile's first blocks, so the tensor cores do not idle. */
    __device__ void multiply() {
        const int own_rows = __shfl_sync(ALL_LANES, threadIdx.x / WARPGROUP, 0) * WGMMA_ROWS * LINE_BYTES;
        float sums[SUMS] = {};
        PieceSums held[PIECES] = {};
        int held_pieces = 0;
        Cursor<STAGES> stage;
        for (Cursor<TICKETS> at;; at.advance()) {
            Ticket<Rows> &ticket = tickets[at.index], &earlier = tickets[at.previous()];
            if (held_pieces && !__all_sync(ALL_LANES, ticket.ready.is_over(at.parity) && ticket.tile.blocks > PIECES)) {
                finish_tile<T>(earlier.tile, earlier.table_rows, held);
                earlier.stored.arrive();
                held_pieces = 0;
#pragma unroll
                for (float &sum : sums) sum = 0; /* tells the compiler that their registers were free */
            }
            ticket.posted.wait(at.parity);
            const int blocks = ticket.tile.blocks;
            if (blocks == 0) return;
            auto multiply_block = [&](int block) {
                full[stage.index].wait(stage.parity);
                start_block<T>(sums, rows[stage.index] + own_rows, weights[stage.index], block > 0);
                wait_for_earlier_blocks();
                if (block > 0) release(stage.previous());
                stage.advance();
            };
            int block = 0;
#pragma unroll 1
            for (; block < held_pieces; block++) {
                PieceInputs inputs = fetch_piece(earlier.tile, earlier.table_rows, block);
                multiply_block(block);
                finish_piece<T>(earlier.tile, block, held[0], inputs);
#pragma unroll
                for (int piece = 1; piece < PIECES; piece++)
                    held[piece - 1] = held[piece]; /* registers have no index */
            }
            if (held_pieces) earlier.stored.arrive();
#pragma unroll 1
            do multiply_block(block);
            while (++block < blocks);
            prefetch_cells<PIECES>(ticket.tile);
            ticket.ready.wait(at.parity);
            wait_for_sums(sums);
            release(stage.previous());
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++) held[piece] = take_piece(sums, piece);
            held_pieces = PIECES;
        }
    }

    /* No block may start on, or leave, a barrier that another still uses. */
    static __device__ void sync_all() {
        __syncwarp();
        if constexpr (Cluster > 1) sync_cluster();
    }
};

template <class B> __global__ void __launch_bounds__(B::THREADS, 1) run_tiles(const __grid_constant__ TileJob job) {
    extern __shared__ __align__(1024) char shared[];
    B &block = *(B *)shared;
    if (threadIdx.x == 0) block.init();
    __syncthreads();
    B::sync_all();
    int chore = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0) - B::MULTIPLIERS / WARP;
    if (chore < 0) {
        if constexpr (B::LENDS_REGISTERS) grow_registers<232>();
        block.multiply();
        B::sync_all();
    } else {
        if constexpr (B::LENDS_REGISTERS) shrink_registers<40>();
        if (chore == 0) block.schedule(job);
        if (chore == 1 && B::lane() == 0) block.load_weights();
        if (chore == 2 && B::lane() == 0) block.load_rows(job);
        if (chore == 3 && B::lane() == 0) block.publish();
        B::sync_all();
    }
}

template <class T, int Index = 0>
loomstep_status launch(const ls_cuda_context &cuda, int shape_index, const TileJob &job, loomstep_error *err) {
    if constexpr (Index + 1 < LS_COUNT(TILE_SHAPES))
        if (shape_index > Index) return launch<T, Index + 1>(cuda, shape_index, job, err);
    constexpr TileShape shape = TILE_SHAPES[Index];
    using B = Block<T, shape.rows, shape.slots, shape.cluster>;
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {(unsigned)shape.cluster, 1, 1};
    dim3 grid(cuda.multiprocessors / shape.cluster * shape.cluster);
    cudaLaunchConfig_t config = {grid, dim3(B::THREADS), sizeof(B), cuda.stream, &cluster, shape.cluster > 1};
    LS_CUDA(cudaFuncSetAttribute, run_tiles<B>, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(B));
    LS_CUDA(cudaLaunchKernelEx, &config, run_tiles<B>, job);
    return LOOMSTEP_OK;
}

} // namespace

loomstep_status launch_tiles(const ls_cuda_context &cuda, ls_dtype precision, int shape_index, const TileJob &job,
                             loomstep_error *err) {
    return precision == LS_F16 ? launch<__half>(cuda, shape_index, job, err)
                               : launch<__nv_bfloat16>(cuda, shape_index, job, err);
}

} // namespace ls_hopper
