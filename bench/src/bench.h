/* What the C benchmarks share: a way to fail, and a clock. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <swimring.h>

#define MUST(call) ((call) == SWIMRING_OK ? (void)0 : fail(swimring_last_error()))

static void fail(const char *why) {
    fprintf(stderr, "%s: %s\n", __BASE_FILE__, why);
    exit(1);
}

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double now(void) { return seconds_on(CLOCK_MONOTONIC); }
