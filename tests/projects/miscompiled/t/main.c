#include <stdio.h>
int two_behind(void);
int main(void) { printf("%d\n", two_behind()); }
