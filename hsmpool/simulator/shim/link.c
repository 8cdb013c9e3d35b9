#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "link.h"

// Each call in progress has a connection to itself.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int idle[1024];
static size_t idle_count;

// SOCKET_NAME comes from the compiler's command line. A leading zero makes it abstract.
static int dial(void) {
	struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "\0" SOCKET_NAME};
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0) return -1;
	if (connect(fd, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + sizeof SOCKET_NAME) == 0) return fd;
	close(fd);
	return -1;
}

static int exchange(int fd, struct message *m) {
	for (int sending = 1; sending >= 0; sending--) {
		for (size_t done = 0; done < sizeof *m;) {
			char *at = (char *)m + done;
			ssize_t n = sending ? send(fd, at, sizeof *m - done, MSG_NOSIGNAL) : recv(fd, at, sizeof *m - done, 0);
			if (n > 0) done += n;
			else if (n == 0 || errno != EINTR) return 0;
		}
	}
	return m->size <= sizeof m->data;
}

uint64_t call(const struct client *client, struct message *m, uint64_t lost) {
	pthread_mutex_lock(&lock);
	int fd = idle_count ? idle[--idle_count] : -1;
	pthread_mutex_unlock(&lock);
	if (fd < 0 && (fd = dial()) < 0) return lost;

	m->client = client->id;
	int ok = exchange(fd, m);
	pthread_mutex_lock(&lock);
	if (ok && idle_count < sizeof idle / sizeof *idle) idle[idle_count++] = fd;
	else close(fd);
	pthread_mutex_unlock(&lock);
	return ok ? m->result : lost;
}

uint64_t attach(struct client *client, const char *op, uint64_t lost) {
	int fd = dial();
	if (fd < 0) return lost;
	struct message m = {0};
	snprintf(m.op, sizeof m.op, "%s", op);
	uint64_t result = exchange(fd, &m) ? m.result : lost;
	if (result == 0) *client = (struct client){m.client, fd};
	else close(fd);
	return result;
}

void detach(struct client *client) {
	struct message m = {.op = "detach", .client = client->id};
	exchange(client->lifeline, &m);
	close(client->lifeline);
	client->id = 0;

	pthread_mutex_lock(&lock); // they may lead to a server that is gone
	while (idle_count) close(idle[--idle_count]);
	pthread_mutex_unlock(&lock);
}

int put(struct message *m, const void *data, size_t size) {
	if (size > sizeof m->data) return 0;
	if (size) memcpy(m->data, data, size);
	m->size = size;
	return 1;
}
