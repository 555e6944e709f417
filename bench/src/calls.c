/* Times calls between two processes, and a bare UDP round trip between two more.
 * Usage: calls udp|plain|gcm|upload CALLERS SIZE SECONDS. Prints round trips per second.
 * With SECONDS at 0 each caller calls once. It then prints the milliseconds for all, and how many failed.
 * With the kind `upload`, replies are empty. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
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
static size_t size, reply_size;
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

/* The address at one end of the path that bench/src/path has made, or else on loopback. */
static const char *address(const char *variable, int port) {
    char *text;
    if (asprintf(&text, "%s:%d", getenv(variable) ?: "127.0.0.1", port) < 0) fail("no memory");
    return text;
}

static swimring_node *start(const uint8_t *uuid, const char *uri, bool is_gcm, swimring_inbox **inbox) {
    swimring_config *config;
    swimring_node *node;
    MUST(swimring_config_new(&config));
    MUST(swimring_config_set_uuid(config, uuid));
    MUST(swimring_config_set_uri(config, uri));
    MUST(swimring_config_set_seeds(config, (const char *[]){address("SERVER_IP", 3301)}, 1));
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
            MUST(swimring_node_reply(node, event->number, event->data, reply_size));
}

static void check(const swimring_answer *answer) {
    if (answer->data_size != reply_size) fail("a wrong reply");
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

static void call_once_each(swimring_node *node, swimring_inbox *inbox, int callers) {
    swimring_answer *answer;
    int failed = 0;
    MUST(swimring_node_call(node, SERVER, data, size, 10, &answer));
    swimring_answer_free(answer);
    double begun = now();
    for (int i = 0; i < callers; i++) MUST(swimring_node_start_call(node, SERVER, data, size, 10, NULL, NULL));
    for (swimring_event *event; callers > 0 && (event = swimring_inbox_poll(inbox, 20)); swimring_event_free(event))
        if (event->kind == SWIMRING_EVENT_COMPLETED) callers--, failed += event->status != SWIMRING_OK;
    printf("%.1f %d\n", (now() - begun) * 1e3, failed);
    exit(0);
}

static long calls(bool is_gcm, int callers) {
    swimring_inbox *inbox;
    if (in_child()) {
        const char *namespace = getenv("SERVER_NAMESPACE");
        if (namespace && setns(open(namespace, O_RDONLY), CLONE_NEWNET)) fail("cannot enter the namespace");
        swimring_node *server = start(SERVER, address("SERVER_IP", 3301), is_gcm, &inbox);
        serve(server, inbox);
        exit(0);
    }
    usleep(50000);
    swimring_node *node = start(CLIENT, address("CLIENT_IP", 0), is_gcm, &inbox);
    MUST(swimring_node_wait_joined(node, 10));
    if (seconds == 0) call_once_each(node, inbox, callers);
    return callers == 1 ? call_in_turn(node) : call_at_once(node, inbox, callers);
}

int main(int argc, char **argv) {
    if (argc != 5) fail("usage: calls udp|plain|gcm|upload CALLERS SIZE SECONDS");
    size = atol(argv[3]), seconds = atof(argv[4]);
    reply_size = strcmp(argv[1], "upload") ? size : 0;
    long count = !strcmp(argv[1], "udp") ? udp() : calls(!strcmp(argv[1], "gcm"), atoi(argv[2]));
    printf("%.0f\n", count / seconds);
    return 0;
}
