/* The two functions that the simulator uses and glibc 2.28 lacks. */
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static inline pid_t gettid(void) {
    return (pid_t)syscall(SYS_gettid);
}

static inline int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                                         const struct timespec *until) {
    struct timespec now, real;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &real);
    long ns =
        (real.tv_sec + until->tv_sec - now.tv_sec) * 1000000000 + real.tv_nsec + until->tv_nsec - now.tv_nsec;
    return pthread_cond_timedwait(condition, mutex, &(struct timespec){ns / 1000000000, ns % 1000000000});
}
