/* One of four processes that take a group to its limits: 1 to 3 vote, and 4 does not. Its arguments are
 * those of ring.c. Each prints what it saw. */
#include "ring_member.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { WINDOW = 256, MESSAGES = 10000000, BEHIND = 100000, VALUE = 65536, KEYS = 3900 };

static member me;
static int number;
static uint8_t data[VALUE];
static char record[4096];
static swimring_channel *channel;
static swimring_map *map, *stages;
/* Since the last report. */
static double longest_call, largest_record;
static int leader_changes;

static void watch_host(void) {
    struct stat file;
    double since = now();
    swimring_node_size(me.node);
    if (now() - since > longest_call) longest_call = now() - since;
    if (stat(record, &file) == 0 && file.st_size > largest_record) largest_record = file.st_size;
}

/* Returns whether a request has ended. */
static bool serve(void) {
    swimring_event *event = swimring_inbox_poll(me.inbox, 0.001);
    bool has_ended = event && event->kind == SWIMRING_EVENT_COMPLETED;
    if (has_ended) MUST(swimring_event_check(event));
    leader_changes += event && event->kind == SWIMRING_EVENT_LEADER;
    swimring_event_free(event);
    return has_ended;
}

static void start_publish(size_t n) { MUST(swimring_channel_start_publish(channel, data, 100, PATIENCE, NULL, NULL)); }

static void start_put(size_t n) {
    char key[16];
    snprintf(key, sizeof key, "%zu", n % KEYS);
    MUST(swimring_map_start_put(map, key, data, VALUE, SWIMRING_ANY_VERSION, false, PATIENCE, NULL, NULL));
}

/* Member 4 does the work, while the voters watch their own calls and files. */
static void stage(const char *name, size_t count, size_t window, void (*start)(size_t)) {
    double since = now();
    longest_call = largest_record = leader_changes = 0;
    if (number == 4) {
        for (size_t started = 0, done = 0; done < count; done += serve()) {
            while (started < count && started < done + window) start(started++);
        }
        MUST(swimring_map_put(stages, name, data, 0, SWIMRING_ANY_VERSION, false, PATIENCE, NULL));
    }
    for (bool is_over = false; !is_over;) {
        swimring_answer *answer;
        for (int i = 0; i < 100; i++) serve(), watch_host();
        MUST(swimring_map_get(stages, name, PATIENCE, &answer));
        is_over = answer->number > 0;
        swimring_answer_free(answer);
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%s, member %d: %.1f s, at most %ld MiB in memory and %.0f MiB on disk, longest call %.1f ms, %d leader changes\n",
           name, number, now() - since, usage.ru_maxrss >> 10, largest_record / (1 << 20), longest_call * 1e3, leader_changes);
}

static void catch_up(void) {
    swimring_subscription *subscription;
    swimring_delivery *delivery;
    double since = now();
    MUST(swimring_channel_subscribe_from(channel, MESSAGES - BEHIND + 1, false, &subscription));
    for (size_t read = 0; read < BEHIND; read += delivery->message_count, swimring_delivery_free(delivery)) {
        MUST(swimring_subscription_recv(subscription, PATIENCE, &delivery));
        if (!delivery || delivery->kind != SWIMRING_DELIVERY_MESSAGES) fail("the messages are not kept");
    }
    printf("catch-up, member %d: %d messages in %.0f ms\n", number, BEHIND, (now() - since) * 1e3);
    swimring_subscription_free(subscription);
}

int main(int argc, char **argv) {
    swimring_subscription *never_read;
    if (argc < 3) return 2;
    me = join(number = atoi(argv[1]), argv[2]);
    snprintf(record, sizeof record, "%s/%d/default.election", argv[2], number);
    MUST(swimring_channel_new(me.election, "bench", SWIMRING_KEEP_UNCHANGED, &channel));
    MUST(swimring_map_new(me.election, "bench", &map));
    MUST(swimring_map_new(me.election, "stages", &stages));
    MUST(swimring_channel_subscribe(channel, false, PATIENCE, &never_read));
    await_members(me, 4);
    while (swimring_event_free(swimring_inbox_poll(me.inbox, 0)), seconds_on(CLOCK_REALTIME) < atof(argv[3])) usleep(1000);
    stage("ten million messages", MESSAGES, WINDOW * 4, start_publish);
    if (number == 4) {
        catch_up();
        MUST(swimring_channel_delete(channel, PATIENCE));
    }
    /* Each put is in the file twice, so this is enough for more than one snapshot. */
    stage("a full group", KEYS * 4, 16, start_put);
    sleep(1);
}
