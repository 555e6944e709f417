/* One of three processes that lock fresh names. Its arguments and output are those of ring.c. */
#include "fresh_names.h"

enum { SPAN = 2, MOST_WAITS = 1 << 20 };

int main(int argc, char **argv) {
    static float waits[MOST_WAITS];
    if (argc != 4) return 2;
    member me = join(atoi(argv[1]), argv[2]);
    double start = atof(argv[3]);
    await_members(me, 3);
    for (size_t callers = 1; callers <= MOST_CALLERS; callers *= MOST_CALLERS, start += SPAN + 0.5) {
        while (seconds_on(CLOCK_REALTIME) < start) usleep(1000);
        double since = now();
        size_t done = lock_fresh_names(me, callers, MOST_WAITS, SPAN, waits);
        printf("fresh-%zu rate %.0f\n", callers, done / (now() - since));
        for (size_t i = 0; i < done; i++) printf("fresh-%zu wait %.0f\n", callers, waits[i] * 1e6);
    }
    /* The others may still need this voter. */
    sleep(1);
}
