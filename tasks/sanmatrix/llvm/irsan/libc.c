/* The plugin gives each of these the signature that its header declares. */
#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

const void *const __irsan_described[] = {
    malloc, calloc, realloc, free, aligned_alloc, posix_memalign, abort, exit, atexit, _exit,
    getenv, setenv, system, qsort, bsearch, abs, labs, llabs, atoi, atol, atoll, atof, strtol,
    strtoul, strtoll, strtoull, strtod, strtof, rand, srand, memcpy, memmove, memset, memcmp,
    memchr, strlen, strnlen, strcmp, strncmp, strcpy, strncpy, strcat, strncat, strchr, strrchr,
    strstr, strdup, strndup, strerror, strspn, strcspn, printf, fprintf, sprintf, snprintf,
    dprintf, vprintf, vfprintf, vsnprintf, puts, fputs, putchar, fputc, getchar, fgetc, fgets,
    getline, fopen, fclose, fread, fwrite, fflush, fseek, ftell, perror, remove, rename, open,
    close, read, write, lseek, fcntl, pipe, dup2, fork, getpid, sleep, usleep, unlink, isatty,
    mmap, munmap, mprotect, time, clock, clock_gettime, nanosleep, signal, raise, toupper,
    tolower, pthread_create, pthread_join, pthread_self, pthread_mutex_init, pthread_mutex_lock,
    pthread_mutex_unlock, pthread_cond_wait, pthread_cond_signal, sqrt, sqrtf, cbrt, sin, sinf,
    cos, cosf, tan, tanf, asin, acos, atan, atan2, exp, expf, exp2, log, logf, log2, log10, pow,
    powf, floor, floorf, ceil, ceilf, round, roundf, trunc, fabs, fabsf, fmod, fmodf, hypot,
    ldexp, frexp, modf};
