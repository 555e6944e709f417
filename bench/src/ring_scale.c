/* Times a lock beside idle rings and idle members, and after its holder crashes.
 * Usage: ring_scale DIR. All members are in this process, each with its own socket. */
#include "ring_member.h"

enum { MEMBERS = 256, RINGS = 1000, LOCKS = 301, CRASHES = 3 };

static member members[MEMBERS + 1];

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double time_lock(swimring_ring *ring) {
    uint64_t fence;
    double since = now();
    MUST(swimring_ring_lock(ring, PATIENCE, &fence));
    double wait = now() - since;
    MUST(swimring_ring_unlock(ring, fence));
    return wait;
}

/* Two followers take turns, and the token comes to rest in between. */
static double median_lock(void) {
    double waits[LOCKS];
    for (int i = 0; i < LOCKS; i++, usleep(1000)) waits[i] = time_lock(members[2 + i % 2].ring);
    qsort(waits, LOCKS, sizeof *waits, ascending);
    return waits[LOCKS / 2] * 1e6;
}

/* Each crash falls on another phase of its renewals. */
static double slowest_recovery(const char *dir, bool holder_leads) {
    double slowest = 0;
    for (int round = 0; round < CRASHES; round++) {
        int holder = 1;
        uint64_t fence;
        while (swimring_election_is_leader(members[holder].election) != holder_leads) holder = holder % 3 + 1;
        MUST(swimring_ring_lock(members[holder].ring, PATIENCE, &fence));
        usleep(300000 + round * 80000);
        crash(members[holder]);
        double wait = time_lock(members[holder % 3 + 1].ring);
        if (wait > slowest) slowest = wait;
        members[holder] = join(holder, dir);
        await_members(members[holder], 3);
    }
    return slowest;
}

static void time_many_rings(double alone) {
    static swimring_ring *rings[3][RINGS];
    double since = now();
    for (int i = 0; i < 3 * RINGS; i++) {
        char name[16];
        snprintf(name, sizeof name, "ring %d", i % RINGS);
        MUST(swimring_ring_new(members[1 + i / RINGS].election, name, &rings[i / RINGS][i % RINGS]));
    }
    for (int i = 0; i < 3 * RINGS; i++) time_lock(rings[i / RINGS][i % RINGS]);
    printf("3 members open and lock %d rings   %7.2f s\n", RINGS, now() - since);
    double crowded = median_lock();
    printf("lock beside those idle rings         %7.0f us, %.2f times as long\n", crowded, crowded / alone);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    for (int n = 1; n <= 3; n++) members[n] = join(n, argv[1]);
    await_members(members[3], 3);
    printf("lock after its holder crashes        %7.2f s; the ttl is 5\n", slowest_recovery(argv[1], false));
    printf("the same if the holder led           %7.2f s\n", slowest_recovery(argv[1], true));

    double alone = median_lock();
    printf("lock of a resting token, 3 members   %7.0f us\n", alone);
    time_many_rings(alone);
    for (int n = 4; n <= MEMBERS; n++) members[n] = join(n, argv[1]);
    await_members(members[3], MEMBERS);
    for (int n = 1; n <= MEMBERS; n++) time_lock(members[n].ring);
    double crowded = median_lock();
    printf("lock among %d members               %7.0f us, %.2f times as long\n", MEMBERS, crowded, crowded / alone);
}
