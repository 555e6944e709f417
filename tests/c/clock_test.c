/* A lease keeps true time while a time daemon steers the clocks, and runs out in suspend. */
#include "check.h"

#include <sys/syscall.h>

#define LEASE_SECONDS 2

static double steered_since, suspended_seconds;

static double kernel_clock(clockid_t clock) {
    struct timespec time;
    syscall(SYS_clock_gettime, clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Replaces the C library's for the whole program. The steered clocks run at a quarter of their rate,
 * which is far more than any daemon does, so that a busy machine cannot hide the difference. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    double seconds = kernel_clock(clock);
    if (clock == CLOCK_BOOTTIME || clock == CLOCK_MONOTONIC)
        seconds = steered_since + (kernel_clock(CLOCK_MONOTONIC) - steered_since) / 4;
    if (clock == CLOCK_BOOTTIME) seconds += suspended_seconds;
    time->tv_sec = seconds;
    time->tv_nsec = (seconds - time->tv_sec) * 1e9;
    return 0;
}

/* The host drives the node, so the lease is renewed here and nowhere else. */
static void lead(swimring_node *node, swimring_election *election) {
    EVENTUALLY((swimring_node_step(node), swimring_election_is_leader(election)));
}

int main(void) {
    steered_since = kernel_clock(CLOCK_MONOTONIC);
    swimring_inbox *inbox;
    OK(swimring_inbox_new(&inbox));
    swimring_node *node = start(1, NULL, inbox, SWIMRING_DRIVER_HOST);
    swimring_election_config *config;
    swimring_election *election;
    OK(swimring_election_config_new(&config));
    OK(swimring_election_config_set_no_voters(config));
    OK(swimring_election_config_set_lease(config, LEASE_SECONDS));
    OK(swimring_election_new(node, config, &election));

    lead(node, election);
    /* The sleep is the kernel's, and so takes true time. */
    usleep(LEASE_SECONDS * 1010000);
    CHECK(!swimring_election_is_leader(election));

    lead(node, election);
    suspended_seconds += LEASE_SECONDS * 1.01;
    CHECK(!swimring_election_is_leader(election));
    lead(node, election);

    swimring_election_free(election);
    swimring_election_config_free(config);
    swimring_node_free(node);
    swimring_inbox_free(inbox);
}
