/* One of three contending processes. Usage: ring MEMBER DIR START, where START is a Unix time.
 * It prints "PHASE rate PER_SECOND", and "PHASE wait MICROSECONDS" for each wait for the token. */
#include "ring_member.h"

enum { SPAN = 2, MOST_WAITS = 1 << 20 };

static swimring_ring *ring;
static double start;

static uint64_t lock_once(void) {
    uint64_t fence;
    MUST(swimring_ring_lock(ring, PATIENCE, &fence));
    MUST(swimring_ring_unlock(ring, fence));
    return fence;
}

static uint64_t take_ticket(void) {
    uint64_t ticket;
    MUST(swimring_ring_ticket(ring, 1, PATIENCE, &ticket));
    return ticket;
}

/* A number that does not follow this member's last one shows that the token has been away.
 * The clock is read once per `batch` calls, since a ticket costs little more than a reading. */
static void measure(const char *phase, uint64_t (*call)(void), int batch, bool only_hand_offs) {
    static float waits[MOST_WAITS];
    uint64_t last = 0, calls = 0, hand_offs = 0;
    while (seconds_on(CLOCK_REALTIME) < start) usleep(1000);
    double first = now(), since = first;
    while (since < first + SPAN && hand_offs < MOST_WAITS) {
        uint64_t expected = last + batch;
        for (int i = 0; i < batch; i++) last = call();
        double until = now();
        if (calls > 0 && last != expected) waits[hand_offs++] = until - since;
        calls += batch, since = until;
    }
    printf("%s rate %.0f\n", phase, (only_hand_offs ? hand_offs : calls) / (since - first));
    for (uint64_t i = 0; i < hand_offs; i++) printf("%s wait %.0f\n", phase, waits[i] * 1e6);
    start += SPAN + 0.25;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    member me = join(atoi(argv[1]), argv[2]);
    ring = me.ring, start = atof(argv[3]);
    await_members(me, 3);
    measure("locks", lock_once, 1, true);
    measure("tickets", take_ticket, 64, false);
    if (atoi(argv[1]) == 3)
        measure("alone", take_ticket, 64, false);
    else
        sleep(SPAN + 1);
}
