/* NCCL between the threads of one process. Unlike the real one, a sum waits for its members in the call itself. */
#include <nccl.h>

#include <atomic>
#include <cstring>
#include <set>

#include "tests/fake_cuda/machine.hpp"

using namespace fake;

namespace {

struct clique {
    int size = 0;
    int64_t arrivals = 0;
    size_t count = 0;
    std::set<int> cards;
    std::map<int, float *> values; /* by rank */
};

std::map<int64_t, std::shared_ptr<clique>> forming;

void meet(clique &all) {
    int64_t everyone = LS_ROUND_UP(all.arrivals + 1, all.size);
    all.arrivals++;
    changed.notify_all();
    while (all.arrivals < everyone && !the->ending) changed.wait(lock);
}

ncclResult_t nccl_call(const char *name, const std::function<void()> &body) {
    return driver_call(name, body) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

} // namespace

struct ncclComm {
    std::shared_ptr<clique> all;
    int rank, card;
};

const char *ncclGetErrorString(ncclResult_t) {
    return "unhandled cuda error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    static std::atomic<int64_t> count;
    int64_t number = ++count;
    *id = {};
    memcpy(id->internal, &number, sizeof number);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank) {
    return nccl_call(__func__, [&] {
        if (card_at(current().card).fails_to_join) throw cudaErrorMemoryAllocation;
        int64_t number;
        memcpy(&number, id.internal, sizeof number);
        if (!forming[number]) forming[number] = std::make_shared<clique>(clique{size});
        std::shared_ptr<clique> all = forming[number];
        if (!number || all->size != size || rank < 0 || rank >= size || !all->values.emplace(rank, nullptr).second)
            misuse("the members do not agree on their id, size and ranks");
        all->cards.insert(current().card);
        the->joining++;
        meet(*all);
        the->joining--;
        changed.notify_all();
        forming.erase(number);
        if (int(all->cards.size()) < size) throw cudaErrorInvalidValue; /* two on one GPU, or one never came */
        *comm = new ncclComm{all, rank, current().card};
    });
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t, ncclRedOp_t, ncclComm_t comm,
                           cudaStream_t stream) {
    return nccl_call(__func__, [&] {
        clique &all = *comm->all;
        work user;
        check_card(comm->card, "communicator");
        finish(launching_stream(stream).end());
        all.values[comm->rank] = reinterpret_cast<float *>(device_bytes(to, count * sizeof(float), comm->card, user));
        if (comm->rank == 0) all.count = count;
        meet(all);
        if (from != to || count != all.count) note("ncclAllReduce: it is not in place, or the counts differ");
        for (size_t i = 0; comm->rank == 0 && i < count; i++) {
            float sum = 0;
            for (const auto &[rank, values] : all.values) sum += values[i];
            for (const auto &[rank, values] : all.values) values[i] = sum;
        }
        meet(all);
        for (int sender : all.cards)
            if (card_at(sender).corrupts[comm->card]) all.values[comm->rank][count - 1] *= -1;
    });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return nccl_call(__func__, [&] { delete comm; });
}
