#include <stdio.h>

void show(int value) { printf("%d\n", value); }
