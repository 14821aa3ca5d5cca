/* The stand-in's state. Every call holds one lock, and fails by throwing its cudaError_t. */
#ifndef LS_TESTS_FAKE_CUDA_MACHINE_HPP
#define LS_TESTS_FAKE_CUDA_MACHINE_HPP

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <cublas_v2.h>
#include <cuda.h>

#include "base/error.h"
#include "base/numbers.h"
#include "tests/fake_cuda/fake_cuda.h"

namespace fake {

constexpr int MOST_CARDS = LS_COUNT(fake_cuda_counts{}.peer_copies);

struct block {
    int card;
    bool pinned, portable, freed;
    size_t bytes;
    char *data;
};

/* The end of a stream's first `position` pieces of work. */
struct point {
    std::shared_ptr<CUstream_st> stream;
    int64_t position = 0;
};

struct work {
    std::function<void()> run;
    std::vector<std::shared_ptr<block>> blocks;
    point after;
    bool is_kernel = false;
};

} // namespace fake

struct CUctx_st {
    int card;
    bool is_slice;
    int entries;        /* on the threads' stacks */
    const void *holder; /* the stack that it was last pushed on */
};

struct CUstream_st {
    CUcontext context;
    int card;
    std::deque<fake::work> queue;
    int64_t done = 0;
    fake::point end() const;
};

struct CUevent_st {
    CUcontext context;
    int card;
    bool timed;
    fake::point recorded;
    std::shared_ptr<double> time;
};

struct cublasContext {
    CUcontext context;
    cudaStream_t stream;
    void *workspace;
};

struct CUdevResourceDesc_st {
    int card;
};

namespace fake {

struct card {
    int capability = 90, processors = 132;
    size_t free_bytes = size_t(4) << 30;
    bool no_peer[MOST_CARDS] = {}, corrupts[MOST_CARDS] = {}, peer_enabled[MOST_CARDS] = {};
    int64_t crash_in = 0, stall_in = 0; /* kernels; 0 is never */
    bool crashed = false, fails_to_join = false;
    int retained = 0;
    std::function<void()> unfinished_upload; /* all that the default stream ever holds */
    CUctx_st primary = {};
    CUdevResourceDesc_st description = {};
    fake_cuda_counts counts = {};
};

template <class Object> using registry = std::map<const Object *, std::shared_ptr<Object>>;

struct machine {
    int driver = 0, card_count = 0;
    card cards[MOST_CARDS];
    bool eager = true, arithmetic = true;
    uint64_t random = 1;
    int64_t refuse_in = 0;
    int joining = 0; /* threads inside ncclCommInitRank */
    bool ending = false;
    registry<CUctx_st> slices;
    registry<CUstream_st> streams;
    registry<CUevent_st> events;
    registry<cublasContext> handles;
    std::map<uintptr_t, std::shared_ptr<block>> blocks; /* by the address that the caller sees */
    const char *call = "";
    std::string misuses;
};

extern machine *the;
extern std::mutex lock;
extern std::condition_variable_any changed;

/* The first sets the thread's last error, as the runtime's calls do and the driver's do not. */
cudaError_t runtime_call(const char *name, const std::function<void()> &body);
cudaError_t driver_call(const char *name, const std::function<void()> &body);

void note(const std::string &misuse);
[[noreturn]] void misuse(const char *format, ...) LS_PRINTF(1);

template <class Object> Object *add(registry<Object> &objects, Object object) {
    auto made = std::make_shared<Object>(std::move(object));
    objects[made.get()] = made;
    return made.get();
}

template <class Object> Object &find(const registry<Object> &objects, const Object *object, const char *kind) {
    auto found = objects.find(object);
    if (found == objects.end()) misuse("no such %s", kind);
    return *found->second;
}

card &card_at(int ordinal);
CUctx_st &current();
void check_card(int owner, const char *kind); /* that it is the current one */
void check_health(int ordinal);
void count_allocation(int ordinal);
/* A line for each thing that was made in `context`, or with NULL anywhere, and still exists. */
std::string leftovers(CUcontext context);

CUstream_st &own_stream(cudaStream_t stream);
/* Kernels need the stream's very context, or they would run on another slice's multiprocessors. */
CUstream_st &launching_stream(cudaStream_t stream);
void enqueue(CUstream_st &stream, work item);
void finish(const point &until);
void finish_card(int ordinal);
void finish_default_stream();

/* Device addresses carry a tag that makes them invalid on the host. */
constexpr uintptr_t TAG = uintptr_t(0x7dec) << 48;
inline void *as_pointer(uintptr_t address) {
    return reinterpret_cast<void *>(address); /* NOLINT(performance-no-int-to-ptr) */
}
inline bool on_device(uintptr_t address) {
    return address >> 48 == TAG >> 48;
}
/* Checks that the bytes lie in one block on that card, ties the block to `user`, and says where they really are. */
char *device_bytes(const void *address, size_t bytes, int ordinal, work &user);

} // namespace fake
#endif
