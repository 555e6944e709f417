/* Locks and unlocks names that were never used before, with many calls under way. */
#include "ring_member.h"

enum { MOST_CALLERS = 256 };

typedef struct {
    swimring_grant *grant;
    double since;
} caller;

static void start_fresh_lock(member m, caller *c) {
    static unsigned long count;
    char name[64];
    snprintf(name, sizeof name, "order-%d-%lu", getpid(), count++);
    c->since = now();
    MUST(swimring_election_start_lock(m.election, name, PATIENCE, c, NULL, &c->grant));
}

/* Goes on until `most` locks or `seconds`, and returns how many it took. `waits` may be null. */
static size_t lock_fresh_names(member m, size_t count, size_t most, double seconds, float *waits) {
    caller callers[MOST_CALLERS];
    size_t started = count, done = 0;
    double end = now() + seconds;
    for (size_t i = 0; i < count; i++) start_fresh_lock(m, &callers[i]);
    while (done < started) {
        swimring_event *event = swimring_inbox_poll(m.inbox, PATIENCE);
        if (!event) fail("no lock was granted");
        if (event->kind == SWIMRING_EVENT_COMPLETED) {
            caller *c = event->user;
            MUST(swimring_event_check(event));
            MUST(swimring_grant_unlock(c->grant));
            swimring_grant_free(c->grant);
            if (waits) waits[done] = now() - c->since;
            done++;
            if (started < most && now() < end) start_fresh_lock(m, c), started++;
        }
        swimring_event_free(event);
    }
    return done;
}
