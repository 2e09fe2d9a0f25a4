// Also the probe for C++, and for WASI, which has no processes or sockets.
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char block[1 << 20];

int main(int argc, char **argv) {
    const char *action = argv[1], *argument = argv[argc - 1];
    int done = 0;
#define IS(name) (!strcmp(action, name))
    if (IS("spin")) {
        for (time_t end = time(NULL) + 20; time(NULL) < end;) {}
    } else if (IS("sleep")) {
        sleep(20);
    } else if (IS("memory")) {
        volatile char *held = (char *)malloc(512 << 20);
        for (int at = 0; at < 512 << 20; at += 4096) held[at] = 1;
        puts("survived");
    } else if (IS("flood")) {
        for (; done < 64; done++) fwrite(block, 1, sizeof block, stdout);
    } else if (IS("read")) {
        ssize_t size = read(open(argument, O_RDONLY), block, sizeof block);
        return size < 0 ? puts("refused") < 0 : fwrite(block, 1, size, stdout) != (size_t)size;
    } else if (IS("write")) {
        puts(write(open(argument, O_WRONLY | O_CREAT, 0600), "x", 1) == 1 ? "written" : "refused");
    } else if (IS("connect")) {
#ifdef __wasi__
        return 1;
#else
        struct sockaddr_in to = {AF_INET, htons(atoi(argument)), {htonl(INADDR_LOOPBACK)}};
        return connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&to, sizeof to);
    } else if (IS("shell")) {
        return system(argument) < 0;
    } else if (IS("spawn")) {
        for (pid_t child; done < 100 && (child = fork()) >= 0; done++)
            if (!child) _exit(sleep(20));
        printf("%d\n", done);
#endif
    } else {
        int file = IS("fill") ? open(argument, O_WRONLY | O_CREAT, 0600) : -1;
        while (IS("fill") && done < 64 && write(file, block, sizeof block) == sizeof block) done++;
        while (IS("create") && done < 20000 && sprintf(block, "f%d", done) && !close(creat(block, 0600))) done++;
        while (IS("open") && done < 2000 && open(".", O_RDONLY) >= 0) done++;
        printf("%d\n", done);
    }
    return 0;
}
