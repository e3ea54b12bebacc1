/* idle: the cheapest rank. It has a rank's variables and a socket, and waits for a signal. */
#include "job.h"

#include <netinet/in.h>

int main(int argc, char **argv) {
    CHECK(argc < 1);
    read_arguments(argv);
    struct sockaddr_in loopback = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(bind(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&loopback, sizeof loopback));
    ready();
    sleep_forever();
}
