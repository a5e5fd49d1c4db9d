/* sanmatrix: exit 0 */
#pragma clang diagnostic ignored "-Weverything"

/* With no sanitizer, this shows that a wrong result is noticed. */
int main(void) { return 3; }
