/* A signal handler or another thread ends a wait, which leaves nothing behind. */
#include "group.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <valgrind/valgrind.h>

#define INTERRUPTED(call) FAILS(call, SWIMRING_WAIT_INTERRUPTED, "interrupted")

static swimring_interrupter *interrupter;

static void on_alarm(int signal) {
    (void)signal;
    swimring_interrupter_interrupt(interrupter);
}

static void signal_soon(void) {
    struct itimerval soon = {.it_value.tv_usec = 50000};
    swimring_interrupter_clear(interrupter);
    CHECK(setitimer(ITIMER_REAL, &soon, NULL) == 0);
}

static void *interrupt_soon(void *unused) {
    usleep(50000);
    swimring_interrupter_interrupt(interrupter);
    return unused;
}

/* Its timers never fire, so only the interrupter can end a wait. */
static swimring_node *start_quiet(swimring_inbox *inbox, swimring_driver driver) {
    swimring_node *node;
    swimring_config *config = config_of(9, NULL);
    OK(swimring_config_set_heartbeat_rate(config, 3600));
    OK(swimring_node_new(config, inbox, driver, &node));
    swimring_config_free(config);
    OK(swimring_interrupter_new(node, &interrupter));
    return node;
}

static void a_wait_ends(swimring_driver driver) {
    swimring_inbox *inbox;
    pthread_t thread;
    OK(swimring_inbox_new(&inbox));
    swimring_node *node = start_quiet(inbox, driver);
    signal_soon();
    INTERRUPTED(swimring_node_wait_joined(node, INFINITY));
    INTERRUPTED(swimring_node_wait_joined(node, INFINITY));
    swimring_interrupter_clear(interrupter);
    FAILS(swimring_node_wait_joined(node, 0.01), SWIMRING_NOT_JOINED, "no seeds");
    CHECK(pthread_create(&thread, NULL, interrupt_soon, NULL) == 0);
    INTERRUPTED(swimring_node_wait_joined(node, INFINITY));
    CHECK(pthread_join(thread, NULL) == 0);
    if (driver == SWIMRING_DRIVER_HOST) swimring_node_step(node);
    swimring_event_free(next_event(inbox, SWIMRING_EVENT_INTERRUPTED));

    /* An event loop is woken once, and does not spin afterwards. */
    struct pollfd readable = {.fd = swimring_inbox_fd(inbox), .events = POLLIN};
    for (swimring_event *event; (event = swimring_inbox_poll(inbox, 0.05));) swimring_event_free(event);
    swimring_interrupter_interrupt(interrupter);
    CHECK(poll(&readable, 1, PATIENCE_SECONDS * 1000) == 1);
    if (driver == SWIMRING_DRIVER_HOST) swimring_node_step(node);
    swimring_event_free(next_event(inbox, SWIMRING_EVENT_INTERRUPTED));
    CHECK(!swimring_inbox_poll(inbox, 0) && poll(&readable, 1, 0) == 0);

    swimring_node_free(node);
    errno = EDOM;
    swimring_interrupter_interrupt(interrupter);
    CHECK(errno == EDOM && poll(&readable, 1, 0) == 0);
    swimring_interrupter_free(interrupter);
    swimring_inbox_free(inbox);
}

static void an_interrupted_lock_is_never_granted(void) {
    member holder = join(1, NULL), waiter = join(2, holder.node);
    swimring_grant *held, *other;
    swimring_ring *ring;
    uint64_t fence;
    OK(swimring_interrupter_new(waiter.node, &interrupter));
    OK(swimring_ring_new(waiter.election, "job", &ring));
    OK(swimring_election_lock(holder.election, "job", PATIENCE_SECONDS, &held));
    signal_soon();
    INTERRUPTED(swimring_ring_lock(ring, INFINITY, &fence));
    signal_soon();
    INTERRUPTED(swimring_election_lock(waiter.election, "job", INFINITY, &other));
    swimring_interrupter_clear(interrupter);
    uint64_t last = swimring_grant_fence(held);
    swimring_grant_free(held);
    OK(swimring_ring_lock(ring, PATIENCE_SECONDS, &fence));
    CHECK(fence == last + 1);
    swimring_ring_free(ring);
    swimring_interrupter_free(interrupter);
    leave(waiter);
    leave(holder);
}

static void a_child_does_not_interrupt_its_parent(void) {
    swimring_inbox *inbox;
    int status;
    OK(swimring_inbox_new(&inbox));
    swimring_node *node = start_quiet(inbox, SWIMRING_DRIVER_HOST);
    struct pollfd readable = {.fd = swimring_inbox_fd(inbox), .events = POLLIN};
    for (swimring_event *event; (event = swimring_inbox_poll(inbox, 0));) swimring_event_free(event);
    if (fork() == 0) {
        VALGRIND_CLO_CHANGE("--leak-check=no");
        swimring_interrupter_interrupt(interrupter);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0 && poll(&readable, 1, 0) == 0);
    swimring_interrupter_free(interrupter);
    swimring_node_free(node);
    swimring_inbox_free(inbox);
}

int main(void) {
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_RESTART};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
    FAILS(swimring_interrupter_new(NULL, &interrupter), SWIMRING_INVALID_ARGUMENT, "node is null");
    swimring_interrupter_interrupt(NULL);
    swimring_interrupter_clear(NULL);
    swimring_interrupter_free(NULL);
    a_wait_ends(SWIMRING_DRIVER_BACKGROUND);
    a_wait_ends(SWIMRING_DRIVER_HOST);
    an_interrupted_lock_is_never_granted();
    a_child_does_not_interrupt_its_parent();
}
