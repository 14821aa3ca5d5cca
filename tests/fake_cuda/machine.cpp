/* Describing the machine, and reporting what was done wrong on it. */
#include "tests/fake_cuda/machine.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace fake {

machine *the;
std::mutex lock;
std::condition_variable_any changed;

namespace {

thread_local cudaError_t last_error;
thread_local std::string report;

bool set_for_card(const std::string &key, int ordinal, int value) {
    card &it = the->cards[ordinal];
    bool is_card = value < the->card_count;
    if (key == "capability") return it.capability = value, true;
    if (key == "processors") return it.processors = value, true;
    if (key == "free") return it.free_bytes = size_t(value) << 20, true;
    if (key == "crash") return it.crash_in = value, true;
    if (key == "stall") return it.stall_in = value, true;
    if (key == "no_nccl") return it.fails_to_join = value != 0, true;
    if (key == "corrupt" && is_card) return it.corrupts[value] = true;
    if (key == "no_peer" && is_card) return it.no_peer[value] = the->cards[value].no_peer[ordinal] = true;
    return false;
}

bool set_for_machine(const std::string &key, int value) {
    if (key == "gpus" && value <= MOST_CARDS) return the->card_count = value, the->driver = 13000, true;
    if (key == "driver") return the->driver = value, true;
    if (key == "seed") return the->random = value, the->eager = value != 0, true;
    if (key == "refuse") return the->refuse_in = value, true;
    if (key == "arithmetic") return the->arithmetic = value != 0, true;
    return false;
}

void set(const char *words) {
    char word[64], key[64];
    for (int used; words && sscanf(words, "%63s%n", word, &used) == 1; words += used) {
        int first = -1, second = -1, fields = sscanf(word, "%63[a-z_]=%d:%d", key, &first, &second);
        if (fields == 2 && first >= 0 && set_for_machine(key, first)) continue;
        if (first >= 0 && first < the->card_count && second >= 0 && set_for_card(key, first, second)) continue;
        fprintf(stderr, "fake CUDA: cannot understand '%s'\n", word);
        _Exit(70);
    }
}

void report_at_exit() {
    std::lock_guard<std::mutex> held(lock);
    bool stalled = false; /* then nothing can safely be freed */
    for (const card &it : the->cards) stalled |= it.stall_in == 1;
    std::string faults = the->misuses + (stalled ? "" : leftovers(nullptr));
    if (faults.empty()) return;
    fprintf(stderr, "fake CUDA:\n%s", faults.c_str());
    fflush(nullptr);
    _Exit(70);
}

void reset(const char *words) {
    if (!the) atexit(report_at_exit);
    if (the) the->ending = true;
    changed.notify_all();
    while (the && the->joining) changed.wait(lock);
    delete the;
    the = new machine;
    for (int i = 0; i < MOST_CARDS; i++) the->cards[i].primary.card = the->cards[i].description.card = i;
    set(words);
}

std::unique_lock<std::mutex> enter() {
    std::unique_lock<std::mutex> held(lock);
    if (!the) reset(getenv("LOOMSTEP_FAKE_CUDA"));
    return held;
}

} // namespace

cudaError_t driver_call(const char *name, const std::function<void()> &body) {
    auto held = enter();
    the->call = name;
    try {
        body();
        return cudaSuccess;
    } catch (cudaError_t code) {
        return code;
    }
}

cudaError_t runtime_call(const char *name, const std::function<void()> &body) {
    cudaError_t code = driver_call(name, body);
    if (code != cudaSuccess) last_error = code;
    return code;
}

void note(const std::string &misuse) {
    if (the->misuses.find(misuse) == std::string::npos) the->misuses += misuse + "\n";
}

void misuse(const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    note(std::string(the->call) + ": " + text);
    throw cudaErrorInvalidValue;
}

card &card_at(int ordinal) {
    if (ordinal < 0 || ordinal >= the->card_count) misuse("there is no card %d", ordinal);
    return the->cards[ordinal];
}

void check_card(int owner, const char *kind) {
    if (owner != current().card) misuse("%s of card %d is used on card %d", kind, owner, current().card);
}

void check_health(int ordinal) {
    if (the->cards[ordinal].crashed) throw cudaErrorIllegalAddress;
}

void count_allocation(int ordinal) {
    check_health(ordinal);
    the->cards[ordinal].counts.allocations++;
    if (the->refuse_in && --the->refuse_in == 0) throw cudaErrorMemoryAllocation;
}

std::string leftovers(CUcontext context) {
    std::string text;
    auto list = [&](const auto &objects, const char *kind) {
        for (const auto &entry : objects)
            if (!context || entry.second->context == context) text += std::string(kind) + " was never destroyed\n";
    };
    list(the->streams, "a stream");
    list(the->events, "an event");
    list(the->handles, "a cuBLAS handle");
    for (const auto &[address, it] : the->blocks)
        if (!context || context == &the->cards[it->card].primary)
            text += std::to_string(it->bytes) + (it->pinned ? " pinned" : "") + " bytes were never freed\n";
    if (context) return text;
    if (!the->slices.empty()) text += "a green context was never destroyed\n";
    for (const card &it : the->cards)
        if (it.primary.entries) text += "a context was never popped\n";
    return text;
}

} // namespace fake

using namespace fake;

void fake_cuda_reset(const char *words) {
    std::lock_guard<std::mutex> held(lock);
    last_error = cudaSuccess;
    reset(words);
}

void fake_cuda_set(const char *words) {
    auto held = enter();
    set(words);
    changed.notify_all();
}

const char *fake_cuda_take_misuses(void) {
    auto held = enter();
    report = the->misuses;
    the->misuses.clear();
    return report.c_str();
}

const char *fake_cuda_leaks(void) {
    auto held = enter();
    report = leftovers(nullptr);
    for (const card &it : the->cards) /* a program may hold these to its end */
        if (it.retained) report += "a primary context was never released\n";
    return report.c_str();
}

fake_cuda_counts fake_cuda_count(int ordinal) {
    auto held = enter();
    return card_at(ordinal).counts;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t code = last_error;
    last_error = cudaSuccess;
    return code;
}

const char *cudaGetErrorString(cudaError_t code) {
    switch (code) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInsufficientDriver: return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorNoDevice: return "no CUDA-capable device is detected";
    case cudaErrorNoKernelImageForDevice: return "no kernel image is available for execution on the device";
    case cudaErrorPeerAccessUnsupported: return "peer access is not supported between these two devices";
    case cudaErrorNotReady: return "device not ready";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorPeerAccessAlreadyEnabled: return "peer access is already enabled";
    }
    return "unrecognized error code";
}
