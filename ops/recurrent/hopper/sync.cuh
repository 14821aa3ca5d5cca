/* Hopper's barriers and asynchronous copies. */
#ifndef LS_OPS_RECURRENT_HOPPER_SYNC_CUH
#define LS_OPS_RECURRENT_HOPPER_SYNC_CUH

#include <cstdint>

#include <cuda.h>

namespace ls_hopper {

constexpr int WARP = 32;
constexpr int WARPGROUP = 128;
constexpr unsigned ALL_LANES = 0xffffffff;

/* With LS_HOPPER_WATCHDOG defined, a deadlock traps after a few seconds instead of hanging the GPU. */
template <class Condition> __device__ inline void spin_until(Condition met) {
#ifdef LS_HOPPER_WATCHDOG
    for (uint32_t start = (uint32_t)(clock64() >> 20); !met();)
        if ((uint32_t)(clock64() >> 20) - start > 8000) __trap();
#else
    while (!met()) {
    }
#endif
}

__device__ inline uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* The same variable in another block of the cluster. */
__device__ inline uint32_t cluster_address(const void *pointer, int rank) {
    uint32_t address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(pointer)), "r"(rank));
    return address;
}

__device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive;\n barrier.cluster.wait;" ::: "memory");
}

template <int Registers> __device__ inline void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers> __device__ inline void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

/* An mbarrier. Waits name a phase by its parity; on a fresh barrier, parity 1 counts as over. */
struct Barrier {
    uint64_t state;

    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
    }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }
    __device__ void arrive_in(int rank) {
        asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(cluster_address(this, rank)) : "memory");
    }
    __device__ void arrive_expecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                     : "memory");
    }
    __device__ bool is_over(int parity) {
        uint32_t over;
        asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                     : "=r"(over)
                     : "r"(shared_address(this)), "r"(parity)
                     : "memory");
        return over;
    }
    __device__ void wait(int parity) {
        spin_until([&] {
            uint32_t over;
            asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                         : "=r"(over)
                         : "r"(shared_address(this)), "r"(parity)
                         : "memory");
            return over;
        });
    }
};

/* A place in a ring of buffers, and the parity of the lap. */
template <int Size> struct Cursor {
    int index = 0, parity = 0;

    __device__ int previous() const { return index == 0 ? Size - 1 : index - 1; }
    __device__ void advance() {
        if (++index == Size) index = 0, parity ^= 1;
    }
};

/* Stores four bytes in another block of the cluster and reports them to its barrier. */
__device__ inline void send_word(int *to, int value, Barrier &barrier, int rank) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
                 :
                 : "r"(cluster_address(to, rank)), "r"(value), "r"(cluster_address(&barrier, rank))
                 : "memory");
}

/* The same for sixteen bytes, to cluster addresses. */
__device__ inline void send_octet(uint32_t to, uint4 value, uint32_t barrier) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];"
                 :
                 : "r"(to), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w), "r"(barrier)
                 : "memory");
}

__device__ inline uint64_t cache_policy(bool evict_first) {
    uint64_t policy;
    if (evict_first)
        asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    else
        asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
    return policy;
}

/* Delivers to the same address, and reports to the same barrier, in every block of the cluster. */
template <int Cluster>
__device__ inline void copy_bytes(void *to, const void *from, int bytes, Barrier &barrier, uint64_t policy) {
    if constexpr (Cluster == 1)
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                     " [%0], [%1], %2, [%3], %4;"
                     :
                     : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(&barrier)), "l"(policy)
                     : "memory");
    else
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                     ".L2::cache_hint [%0], [%1], %2, [%3], %4, %5;"
                     :
                     : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(&barrier)),
                       "h"((uint16_t)((1 << Cluster) - 1)), "l"(policy)
                     : "memory");
}

__device__ inline void copy_box(void *to, const CUtensorMap *map, int column, int row, Barrier &barrier) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
        :
        : "r"(shared_address(to)), "l"(map), "r"(column), "r"(row), "r"(shared_address(&barrier))
        : "memory");
}

/* Lets later asynchronous copies see the ordinary global stores that this thread can see. */
__device__ inline void fence_before_copies() {
    asm volatile("fence.proxy.async.global;" ::: "memory");
}

__device__ inline void increment_releasing(int *counter) {
    asm volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(counter) : "memory");
}

__device__ inline int load_acquiring(const int *counter) {
    int value;
    asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
    return value;
}

} // namespace ls_hopper
#endif
