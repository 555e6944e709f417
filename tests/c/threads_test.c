/* Threads share a node and an inbox while they start and free nodes of their own. */
#include "check.h"

#include <pthread.h>
#include <signal.h>

enum { THREADS = 4, ROUNDS = 5, WRITES = 10 };

static swimring_inbox *inbox;
static swimring_node *hub;

static void *work(void *first_id) {
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t id = *(uint8_t *)first_id + round;
        swimring_node *node = start(id, hub, inbox, SWIMRING_DRIVER_BACKGROUND);
        for (int i = 0; i < WRITES; i++) {
            OK(set_text(hub, "shared"));
            swimring_event_free(swimring_inbox_poll(inbox, 0));
        }
        OK(set_text(node, "mine"));
        EVENTUALLY(sees_payload(hub, id, "mine") && sees_payload(node, 1, "shared"));
        swimring_node_quit(node);
        swimring_node_free(node);
    }
    return NULL;
}

/* With the signal blocked here, only a thread of the library could take it, and die of it. */
static void signals_are_left_to_the_host(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    usleep(50000);
    CHECK(sigwaitinfo(&set, NULL) == SIGUSR1);
}

int main(void) {
    pthread_t threads[THREADS];
    uint8_t first_ids[THREADS];
    OK(swimring_inbox_new(&inbox));
    hub = start(1, NULL, inbox, SWIMRING_DRIVER_BACKGROUND);
    uint64_t version = self_of(hub).version;
    for (int i = 0; i < THREADS; i++) {
        first_ids[i] = 10 + i * ROUNDS;
        CHECK(pthread_create(&threads[i], NULL, work, &first_ids[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    CHECK(self_of(hub).version == version + THREADS * ROUNDS * WRITES);
    signals_are_left_to_the_host();
    swimring_node_free(hub);
    swimring_inbox_free(inbox);
    return 0;
}
