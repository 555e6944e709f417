/* The phases of a process in bench/ordered. PHASES lists them, each as OPERATION-BYTES-WINDOW, and
 * each lasts SPAN seconds. All processes start each phase together. */
#include <string.h>
#include <unistd.h>

enum { MOST_WAITS = 1 << 16, MOST_BYTES = 65536, WIDEST_WINDOW = 256 };

static struct {
    char *name, operation[16];
    size_t size, window;
    double start, end;
    /* The operations that have ended in time, and how long this process's last few took. */
    size_t done, timed;
    float waits[MOST_WAITS];
} phase;

/* Waits for the next phase. Returns false after the last. */
static bool begin_phase(double *start) {
    double span = atof(getenv("SPAN"));
    phase.name = strtok(phase.name ? NULL : getenv("PHASES"), " \n");
    if (!phase.name) return false;
    if (sscanf(phase.name, "%15[a-z]-%zu-%zu", phase.operation, &phase.size, &phase.window) != 3) fail(phase.name);
    while (seconds_on(CLOCK_REALTIME) < *start) usleep(200);
    phase.start = now(), phase.end = phase.start + span, phase.done = phase.timed = 0;
    *start += span * 1.25;
    return true;
}

static void note_wait(double since) { phase.waits[phase.timed++ % MOST_WAITS] = now() - since; }

static void end_phase(void) {
    printf("%s rate %.0f\n", phase.name, phase.done / (phase.end - phase.start));
    for (size_t i = 0; i < phase.timed && i < MOST_WAITS; i++) {
        printf("%s wait %.0f\n", phase.name, phase.waits[i] * 1e6);
    }
}
