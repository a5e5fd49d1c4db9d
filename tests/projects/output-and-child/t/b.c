#include <stdio.h>
int main(void) { fputs("a\rb", stdout); }
