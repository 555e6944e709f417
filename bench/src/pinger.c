/* Usage: pinger PORT COUNT
 * Reads records "PORT SIZE:BYTES", and sends each from its port to the one named, over loopback and
 * again after each answer, until there have been COUNT answers. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

static struct sender { int udp, port, size; char ping[2048]; } senders[64];

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

int main(int argc, char **argv) {
    struct sender *end = senders;
    while (end < senders + 64 && scanf("%d %4d:", &end->port, &end->size) == 2)
        if (end->size > 2048 || !fread(end->ping, end->size, 1, stdin)) return 2; else end++;
    if (argc != 3 || end == senders) return 2;
    for (struct sender *it = senders; it < end; it++) {
        struct sockaddr_in from = loopback(it->port), to = loopback(atoi(argv[1]));
        struct timeval patience = {.tv_sec = 5};
        it->udp = socket(AF_INET, SOCK_DGRAM, 0);
        setsockopt(it->udp, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
        if (bind(it->udp, (void *)&from, sizeof from) || connect(it->udp, (void *)&to, sizeof to)) return 2;
        send(it->udp, it->ping, it->size, 0);
    }
    for (int count = atoi(argv[2]), answers = 0; answers < count; answers++) {
        struct sender *it = &senders[answers % (end - senders)];
        char ack[2048];
        if (recv(it->udp, ack, sizeof ack, 0) <= 0) return 1;
        send(it->udp, it->ping, it->size, 0);
    }
    return 0;
}
