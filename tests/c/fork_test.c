/* A forked child never doubles a node, and can make its own. It takes one over only if it goes on
 * using it after the parent has exited, and the parent had not stopped it. */
#include "check.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <valgrind/valgrind.h>

/* A child has the memory of the parent's other threads, but not the threads to free it. */
static pid_t fork_child(void) {
    pid_t child = fork();
    if (child == 0) VALGRIND_CLO_CHANGE("--leak-check=no");
    return child;
}

static void expect_clean_exit(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

static void a_child_leaves_its_parents_node_alone(void) {
    swimring_node *observer = start(1, NULL, NULL, 0), *node = start(2, observer, NULL, 0);
    OK(swimring_node_wait_joined(node, PATIENCE_SECONDS));
    pid_t child = fork_child();
    if (child == 0) {
        FAILS(set_text(node, "child"), SWIMRING_CLOSED, "parent");
        swimring_node *own = start(3, observer, NULL, 0);
        OK(swimring_node_wait_joined(own, PATIENCE_SECONDS));
        swimring_node_quit(node);
        swimring_node_free(node);
        swimring_node_free(observer);
        swimring_node_free(own);
        exit(0);
    }
    expect_clean_exit(child);
    CHECK(status_of(observer, 2) == SWIMRING_ALIVE && status_of(observer, 3) != -1);
    OK(set_text(node, "parent"));
    EVENTUALLY(sees_payload(observer, 2, "parent"));
    swimring_node_free(node);
    swimring_node_free(observer);
}

/* Forks twice, as daemons do, and exits with its node alive. Its own parent lives on. */
static void become_a_daemon(swimring_node *observer) {
    swimring_inbox *inbox;
    OK(swimring_inbox_new(&inbox));
    swimring_node *node = start(2, observer, inbox, 0);
    swimring_node_free(observer);
    OK(swimring_node_wait_joined(node, PATIENCE_SECONDS));
    static swimring_interrupter *interrupter;
    OK(swimring_interrupter_new(node, &interrupter));
    for (int i = 0; i < 2; i++)
        if (fork_child() != 0) exit(0);
    EVENTUALLY(set_text(node, "starting") == SWIMRING_OK);
    swimring_interrupter_interrupt(interrupter);
    swimring_event_free(next_event(inbox, SWIMRING_EVENT_INTERRUPTED));
    OK(set_text(node, "daemon"));
    for (bool is_answered = false; !is_answered;) {
        swimring_event *event = swimring_inbox_poll(inbox, PATIENCE_SECONDS);
        CHECK(event);
        is_answered = event->member.uuid[0] == 1 && event->member.payload_size > 0;
        swimring_event_free(event);
    }
    exit(0);
}

static void a_daemon_keeps_its_membership(void) {
    swimring_node *observer = start(1, NULL, NULL, 0);
    if (fork_child() == 0) become_a_daemon(observer);
    EVENTUALLY(sees_payload(observer, 2, "daemon"));
    OK(set_text(observer, "seen"));
    for (int i = 0; i < 3; i++) expect_clean_exit(-1);
    swimring_node_free(observer);
}

/* What a family of processes has inherited. */
static swimring_inbox *inbox;
static swimring_node *node;

static void nothing(void) {}
static void quit_node(void) { swimring_node_quit(node); }
static void free_node(void) { swimring_node_free(node); }

/* The parent starts a node, forks, and exits. The child runs `early` while the parent lives, and
 * `late` once it has exited. */
static void run_family(void (*early)(void), void (*parent_ends)(void), void (*late)(void)) {
    if (fork_child() == 0) {
        int ready[2];
        char byte = 0;
        pid_t parent = getpid();
        CHECK(pipe(ready) == 0);
        OK(swimring_inbox_new(&inbox));
        node = start(2, NULL, inbox, 0);
        if (fork_child() == 0) {
            early();
            CHECK(write(ready[1], &byte, 1) == 1);
            EVENTUALLY(getppid() != parent);
            late();
            exit(0);
        }
        close(ready[1]);
        CHECK(read(ready[0], &byte, 1) == 1);
        parent_ends();
        exit(0);
    }
    for (int i = 0; i < 2; i++) expect_clean_exit(-1);
}

static void drain(void) {
    for (swimring_event *event; (event = swimring_inbox_poll(inbox, 0));) swimring_event_free(event);
}

/* Whether a socket has the node's port. Binding it to find out would race with a takeover. */
static bool is_port_bound(void) {
    char line[256], wanted[32];
    bool is_bound = false;
    sprintf(wanted, ": 0100007F:%04X ", atoi(strchr(self_of(node).uri, ':') + 1));
    FILE *sockets = fopen("/proc/net/udp", "r");
    CHECK(sockets);
    while (fgets(line, sizeof line, sockets)) is_bound |= strstr(line, wanted) != NULL;
    fclose(sockets);
    return is_bound;
}

static void expect_no_takeover(void) {
    usleep(300 * 1000);
    CHECK(!is_port_bound());
}

static void read_node(void) { CHECK(swimring_node_size(node) == 1); }
static void start_own_node(void) { start(3, NULL, inbox, 0); }

static void poll_and_expect_no_takeover(void) {
    drain();
    expect_no_takeover();
}

static void a_child_that_does_not_go_on_using_the_node_leaves_it_dead(void) {
    run_family(nothing, nothing, expect_no_takeover);
    run_family(read_node, nothing, expect_no_takeover);
    run_family(start_own_node, nothing, poll_and_expect_no_takeover);
}

static void expect_refusal(void) {
    FAILS(set_text(node, "child"), SWIMRING_CLOSED, "the parent process has stopped it");
    CHECK(!is_port_bound());
}

static void no_child_revives_a_node_that_its_parent_stopped(void) {
    run_family(drain, quit_node, expect_refusal);
    run_family(nothing, free_node, expect_refusal);
}

static void sleep_on_the_inbox_until_takeover(void) {
    struct pollfd readable = {.fd = swimring_inbox_fd(inbox), .events = POLLIN};
    CHECK(poll(&readable, 1, PATIENCE_SECONDS * 1000) == 1);
    drain();
    EVENTUALLY(is_port_bound());
}

static void read_until_takeover(void) { EVENTUALLY(swimring_node_size(node) && is_port_bound()); }

static void have_a_sibling_stop_its_copy(void) {
    pid_t sibling = fork_child();
    if (sibling == 0) {
        quit_node();
        free_node();
        exit(0);
    }
    expect_clean_exit(sibling);
}

static void a_child_that_only_polls_or_reads_takes_the_node_over(void) {
    run_family(drain, nothing, sleep_on_the_inbox_until_takeover);
    run_family(nothing, have_a_sibling_stop_its_copy, read_until_takeover);
}

int main(void) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    a_child_leaves_its_parents_node_alone();
    a_daemon_keeps_its_membership();
    a_child_that_does_not_go_on_using_the_node_leaves_it_dead();
    no_child_revives_a_node_that_its_parent_stopped();
    a_child_that_only_polls_or_reads_takes_the_node_over();
    return 0;
}
