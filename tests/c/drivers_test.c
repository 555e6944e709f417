/* Nodes work on the background thread and in the host's own loop, and report the same events. */
#include "check.h"

#include <dirent.h>
#include <poll.h>

static int thread_count(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = -2;
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

struct host {
    swimring_inbox *inbox;
    swimring_node *nodes[2];
    swimring_view *view;
    swimring_driver driver;
    bool has_joined;
};

/* One turn of an event loop. It keeps `view` equal to the first node's table. */
static void turn(struct host *host) {
    double wait = 0.1;
    bool drives = host->driver == SWIMRING_DRIVER_HOST;
    for (int i = 0; drives && i < 2; i++) {
        double timeout = swimring_node_timeout_seconds(host->nodes[i]);
        wait = timeout < wait ? timeout : wait;
    }
    poll(&(struct pollfd){.fd = swimring_inbox_fd(host->inbox), .events = POLLIN}, 1, wait * 1000);
    for (int i = 0; drives && i < 2; i++) swimring_node_step(host->nodes[i]);
    for (swimring_event *event; (event = swimring_inbox_poll(host->inbox, 0)); swimring_event_free(event)) {
        CHECK(event->data[event->data_size] == 0);
        if (event->node_id == swimring_node_id(host->nodes[0]))
            swimring_view_apply(host->view, event);
        else
            host->has_joined |= event->kind == SWIMRING_EVENT_JOINED;
    }
}

static swimring_member second_in_view(struct host *host) {
    uint8_t uuid[SWIMRING_UUID_SIZE];
    swimring_member member = {0};
    turn(host);
    memset(uuid, 2, sizeof uuid);
    swimring_view_at(host->view, swimring_view_find(host->view, uuid), &member);
    return member;
}

static void life_of_a_member(swimring_driver driver) {
    struct host host = {.driver = driver};
    OK(swimring_inbox_new(&host.inbox));
    OK(swimring_view_new(NULL, &host.view));
    host.nodes[0] = start(1, NULL, host.inbox, driver);
    host.nodes[1] = start(2, host.nodes[0], host.inbox, driver);
    CHECK(thread_count() == (driver == SWIMRING_DRIVER_HOST ? 1 : 2));
    OK(set_text(host.nodes[1], "hello"));
    EVENTUALLY(second_in_view(&host).payload_size == 5 && host.has_joined);
    CHECK(memcmp(second_in_view(&host).payload, "hello", 5) == 0 && swimring_view_size(host.view) == 2);

    swimring_stats *stats;
    OK(swimring_stats_new(host.nodes[0], &stats));
    CHECK(swimring_stats_get(stats, "members", "alive") == 2 && swimring_stats_get(stats, "drops", NULL) == 0);
    CHECK(strcmp(swimring_stats_at(stats, 0)->name, "packets_sent") == 0 && !swimring_stats_at(stats, 999));
    swimring_stats_free(stats);

    swimring_node_free(host.nodes[1]);
    host.nodes[1] = NULL;
    EVENTUALLY(second_in_view(&host).status == SWIMRING_DEAD);
    swimring_inbox_free(host.inbox);
    swimring_node_free(host.nodes[0]);
    swimring_view_free(host.view);
    EVENTUALLY(thread_count() == 1);
}

static void a_wait_drives_a_node_that_the_host_owns(void) {
    swimring_inbox *inbox;
    OK(swimring_inbox_new(&inbox));
    swimring_node *seed = start(1, NULL, NULL, SWIMRING_DRIVER_BACKGROUND);
    swimring_node *node = start(2, seed, inbox, SWIMRING_DRIVER_HOST);
    OK(swimring_node_wait_joined(node, PATIENCE_SECONDS));
    swimring_node_quit(node);
    EVENTUALLY(status_of(seed, 2) == SWIMRING_LEFT || status_of(seed, 2) == -1);
    swimring_node_free(node);
    swimring_node_free(seed);
    swimring_inbox_free(inbox);
}

int main(void) {
    life_of_a_member(SWIMRING_DRIVER_BACKGROUND);
    life_of_a_member(SWIMRING_DRIVER_HOST);
    a_wait_drives_a_node_that_the_host_owns();
    return 0;
}
