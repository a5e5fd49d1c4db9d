#include <stdio.h>

static int last_id;

int next_id(void) { return ++last_id; }

int show(int number) { return printf("%d\n", number); }
