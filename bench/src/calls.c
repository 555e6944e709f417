/* Times calls between two processes, and a bare UDP round trip between two more.
 * Usage: calls udp|plain|gcm CALLERS SIZE SECONDS. Prints round trips per second. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"

static const uint8_t CLIENT[16] = {1}, SERVER[16] = {2}, KEY[32] = {3};
static uint8_t data[SWIMRING_MAX_DATA];
static size_t size;
static double seconds;

/* True in a child that ends with this process. */
static bool in_child(void) { return fork() == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0; }

static long udp(void) {
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *address = (struct sockaddr *)&at;
    socklen_t length = sizeof at;
    int server = socket(AF_INET, SOCK_DGRAM, 0), client = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(server, address, length) || getsockname(server, address, &length)) fail("no socket");
    if (in_child())
        for (;;) {
            ssize_t got = recvfrom(server, data, sizeof data, 0, address, &length);
            sendto(server, data, got, 0, address, length);
        }
    long count = 0;
    for (double end = now() + seconds; now() < end; count++) {
        sendto(client, data, size, 0, address, length);
        if (recv(client, data, sizeof data, 0) != (ssize_t)size) fail("a wrong echo");
    }
    return count;
}

static swimring_node *start(const uint8_t *uuid, const char *uri, bool is_gcm, swimring_inbox **inbox) {
    swimring_config *config;
    swimring_node *node;
    MUST(swimring_config_new(&config));
    MUST(swimring_config_set_uuid(config, uuid));
    MUST(swimring_config_set_uri(config, uri));
    MUST(swimring_config_set_seeds(config, (const char *[]){"127.0.0.1:3301"}, 1));
    if (is_gcm) MUST(swimring_config_set_codec(config, "aes256", "gcm", KEY, sizeof KEY));
    MUST(swimring_inbox_new(inbox));
    MUST(swimring_node_new(config, *inbox, SWIMRING_DRIVER_BACKGROUND, &node));
    MUST(swimring_node_accept_calls(node, true));
    swimring_config_free(config);
    return node;
}

static void serve(swimring_node *node, swimring_inbox *inbox) {
    for (swimring_event *event; (event = swimring_inbox_poll(inbox, 60)); swimring_event_free(event))
        if (event->kind == SWIMRING_EVENT_CALL)
            MUST(swimring_node_reply(node, event->number, event->data, event->data_size));
}

static void check(const swimring_answer *answer) {
    if (answer->data_size != size) fail("a wrong reply");
}

static long call_in_turn(swimring_node *node) {
    long count = 0;
    for (double end = now() + seconds; now() < end; count++) {
        swimring_answer *answer;
        MUST(swimring_node_call(node, SERVER, data, size, 10, &answer));
        check(answer);
        swimring_answer_free(answer);
    }
    return count;
}

static long call_at_once(swimring_node *node, swimring_inbox *inbox, int callers) {
    long count = 0;
    while (callers--) MUST(swimring_node_start_call(node, SERVER, data, size, 10, NULL, NULL));
    for (double end = now() + seconds; now() < end;) {
        swimring_event *event = swimring_inbox_poll(inbox, 10);
        if (event && event->kind == SWIMRING_EVENT_COMPLETED) {
            MUST(swimring_event_check(event));
            check(&event->answer);
            count++;
            MUST(swimring_node_start_call(node, SERVER, data, size, 10, NULL, NULL));
        }
        swimring_event_free(event);
    }
    return count;
}

static long calls(bool is_gcm, int callers) {
    swimring_inbox *inbox;
    if (in_child()) {
        swimring_node *server = start(SERVER, "127.0.0.1:3301", is_gcm, &inbox);
        serve(server, inbox);
        exit(0);
    }
    usleep(50000);
    swimring_node *node = start(CLIENT, "127.0.0.1:0", is_gcm, &inbox);
    MUST(swimring_node_wait_joined(node, 10));
    return callers == 1 ? call_in_turn(node) : call_at_once(node, inbox, callers);
}

int main(int argc, char **argv) {
    if (argc != 5) fail("usage: calls udp|plain|gcm CALLERS SIZE SECONDS");
    size = atol(argv[3]), seconds = atof(argv[4]);
    long count = !strcmp(argv[1], "udp") ? udp() : calls(!strcmp(argv[1], "gcm"), atoi(argv[2]));
    printf("%.0f\n", count / seconds);
    return 0;
}
