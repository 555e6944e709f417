/* A peer of channels: one of three members of a Corosync process group. It does the publish phases of
 * ordered.c, with the same arguments and output. */
#include <corosync/cpg.h>
#include <poll.h>

#include "bench.h"
#include "phases.h"

static unsigned me;
static size_t members, unanswered;

static void deliver(cpg_handle_t group, const struct cpg_name *name, uint32_t sender, uint32_t pid, void *data, size_t size) {
    double since;
    if (sender != me) return;
    memcpy(&since, data, sizeof since);
    note_wait(since);
    phase.done += now() < phase.end;
    unanswered--;
}

static void count_members(cpg_handle_t group, const struct cpg_name *name, const struct cpg_address *list, size_t count,
                          const struct cpg_address *left, size_t left_count, const struct cpg_address *joined, size_t joined_count) {
    members = count;
}

int main(int argc, char **argv) {
    static char message[MOST_BYTES];
    cpg_handle_t group;
    struct pollfd readable = {.events = POLLIN};
    if (argc != 4) return 2;
    if (cpg_initialize(&group, &(cpg_callbacks_t){deliver, count_members}) != CS_OK) fail("corosync does not answer");
    while (cpg_join(group, &(struct cpg_name){.length = 5, .value = "bench"}) == CS_ERR_TRY_AGAIN) usleep(10000);
    cpg_local_get(group, &me);
    cpg_fd_get(group, &readable.fd);
    while (members < 3) cpg_dispatch(group, CS_DISPATCH_ONE);
    for (double start = atof(argv[3]); begin_phase(&start); end_phase()) {
        while (unanswered > 0 || now() < phase.end) {
            for (double since; unanswered < phase.window && (since = now()) < phase.end; unanswered++) {
                memcpy(message, &since, sizeof since);
                if (cpg_mcast_joined(group, CPG_TYPE_AGREED, &(struct iovec){message, phase.size}, 1) != CS_OK) break;
            }
            poll(&readable, 1, 1);
            cpg_dispatch(group, CS_DISPATCH_ALL);
        }
    }
}
