/* A forked child never doubles a node, takes it over when the parent exits, and can make its own. */
#include "check.h"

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
    for (int i = 0; i < 2; i++)
        if (fork_child() != 0) exit(0);
    EVENTUALLY(set_text(node, "daemon") == SWIMRING_OK);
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
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (fork_child() == 0) become_a_daemon(observer);
    EVENTUALLY(sees_payload(observer, 2, "daemon"));
    OK(set_text(observer, "seen"));
    for (int i = 0; i < 3; i++) expect_clean_exit(-1);
    swimring_node_free(observer);
}

int main(void) {
    a_child_leaves_its_parents_node_alone();
    a_daemon_keeps_its_membership();
    return 0;
}
