#ifndef LS_BASE_CLOCK_H
#define LS_BASE_CLOCK_H

#include <time.h>

/* Seconds from some fixed moment. */
static inline double ls_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* For a wait that looks up often. A long gap means that the process was suspended, and hardly counts. */
typedef struct ls_stopwatch {
    double last_read, seconds;
} ls_stopwatch;

static inline ls_stopwatch ls_stopwatch_start(void) {
    ls_stopwatch watch = {ls_now(), 0};
    return watch;
}

static inline double ls_stopwatch_read(ls_stopwatch *watch) {
    const double LONGEST_GAP = 0.2, now = ls_now(), gap = now - watch->last_read;
    watch->last_read = now;
    return watch->seconds += gap < LONGEST_GAP ? gap : LONGEST_GAP;
}

static inline struct timespec ls_timespec(double seconds) {
    struct timespec span;
    span.tv_sec = (time_t)seconds;
    span.tv_nsec = (long)((seconds - (double)span.tv_sec) * 1e9);
    return span;
}

static inline void ls_sleep(double seconds) {
    struct timespec span = ls_timespec(seconds);
    nanosleep(&span, NULL);
}

#endif
