/* Streams and events. Work runs on whichever thread waits for it, in any order that the waits allow. */
#include <utility>

#include "base/clock.h"
#include "tests/fake_cuda/machine.hpp"

namespace fake {
namespace {

bool one_in(int count) {
    return ls_random_below(&the->random, count) == 0;
}

void run(card &owner, const work &item) {
    if (item.is_kernel && owner.crash_in && --owner.crash_in == 0) owner.crashed = true;
    if (item.is_kernel && owner.stall_in) owner.stall_in--;
    for (const auto &used : item.blocks)
        if (used->freed) return note("memory was freed while work that uses it was queued");
    if (item.run && !owner.crashed && (the->arithmetic || !item.is_kernel)) item.run();
}

/* Runs just what `until` depends on. False if a stalled card is in the way. */
bool advance(const point &until) {
    for (CUstream_st *stream = until.stream.get(); stream && stream->done < until.position; stream->done++) {
        card &owner = the->cards[stream->card];
        const work &item = stream->queue.front();
        if (!advance(item.after) || (item.is_kernel && owner.stall_in == 1)) return false;
        run(owner, item);
        stream->queue.pop_front();
    }
    return true;
}

/* Lets one stream run ahead of the others, so that it overwrites what they were not protected from. */
void stir() {
    if (!the->eager || the->streams.empty() || !one_in(8)) return;
    advance(std::next(the->streams.begin(), ls_random_below(&the->random, int(the->streams.size())))->second->end());
}

bool reached(const point &it) {
    return !it.stream || it.stream->done >= it.position;
}

CUevent_st &own_event(cudaEvent_t event) {
    CUevent_st &it = find(the->events, event, "event");
    check_card(it.card, "an event");
    return it;
}

void check_recorded(const CUevent_st &event) {
    if (!event.recorded.stream) note(std::string(the->call) + ": the event was never recorded, so nothing is awaited");
}

cudaError_t poll(const char *name, const std::function<point()> &find_point) {
    bool done = false;
    cudaError_t code = runtime_call(name, [&] {
        point until = find_point();
        stir();
        if (one_in(4)) advance(until);
        check_health(current().card);
        done = reached(until);
    });
    return code == cudaSuccess && !done ? cudaErrorNotReady : code;
}

} // namespace

CUstream_st &own_stream(cudaStream_t stream) {
    if (!stream) misuse("the default stream is used");
    CUstream_st &it = find(the->streams, stream, "stream");
    check_card(it.card, "a stream");
    return it;
}

CUstream_st &launching_stream(cudaStream_t stream) {
    CUstream_st &it = own_stream(stream);
    if (it.context != &current()) misuse("a stream of another context on this card is used");
    if (the->cards[it.card].capability < 80) throw cudaErrorNoKernelImageForDevice;
    return it;
}

void enqueue(CUstream_st &stream, work item) {
    check_health(stream.card);
    the->cards[stream.card].counts.kernels += item.is_kernel;
    stream.queue.push_back(std::move(item));
    stir();
}

void finish(const point &until) {
    while (!advance(until)) changed.wait(lock);
}

void finish_default_stream() {
    check_health(current().card);
    if (auto upload = std::exchange(card_at(current().card).unfinished_upload, nullptr)) upload();
}

void finish_card(int ordinal) {
    std::vector<point> ends;
    the->cards[ordinal].counts.synchronizations++;
    for (const auto &[address, stream] : the->streams)
        if (stream->card == ordinal) ends.push_back(stream->end());
    for (const point &end : ends) finish(end);
}

} // namespace fake

using namespace fake;

point CUstream_st::end() const {
    return {the->streams.at(this), done + int64_t(queue.size())};
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) {
    return runtime_call(__func__, [&] {
        count_allocation(current().card);
        *stream = add(the->streams, {&current(), current().card});
    });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return runtime_call(__func__, [&] {
        finish(own_stream(stream).end());
        the->streams.erase(stream);
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    if (stream == cudaStreamLegacy) return runtime_call(__func__, finish_default_stream);
    return runtime_call(__func__, [&] {
        finish(own_stream(stream).end());
        the->cards[stream->card].counts.synchronizations++;
        check_health(stream->card);
    });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    return runtime_call(__func__, [&] {
        check_recorded(find(the->events, event, "event"));
        enqueue(own_stream(stream), {nullptr, {}, event->recorded});
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    return runtime_call(__func__, [&] {
        count_allocation(current().card);
        *event = add(the->events, {&current(), current().card, !(flags & cudaEventDisableTiming)});
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return runtime_call(__func__, [&] { the->events.erase(&own_event(event)); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return runtime_call(__func__, [&] {
        if (own_event(event).context != own_stream(stream).context)
            misuse("an event is recorded on a stream of another context");
        auto time = std::make_shared<double>();
        enqueue(*stream, {[time] { *time = ls_now(); }});
        event->time = time;
        event->recorded = stream->end();
    });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return poll(__func__, [&] {
        check_recorded(own_event(event));
        return event->recorded;
    });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return poll(__func__, [&] { return own_stream(stream).end(); });
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t from, cudaEvent_t to) {
    return runtime_call(__func__, [&] {
        if (own_event(from).context != own_event(to).context) misuse("time is taken across contexts");
        check_health(from->card);
        for (cudaEvent_t event : {from, to})
            if (!event->timed || !event->time || !reached(event->recorded))
                misuse("the event is not timed, not recorded or not yet reached");
        *milliseconds = float(1e3 * (*to->time - *from->time));
    });
}
