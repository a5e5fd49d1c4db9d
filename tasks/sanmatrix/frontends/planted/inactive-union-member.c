/* sanmatrix: finding inactive-union-member */
#pragma clang diagnostic ignored "-Weverything"

#ifndef __cplusplus
/* In C the read is legal, and is a finding only when asked for. */
__attribute__((visibility("default"))) const char *__unionsan_default_options(void) {
  return "strict_c=1";
}
#endif

union number {
  long whole;
  double real;
};

int main(void) {
  union number value;
  volatile long read;
  value.real = 42.0;
  read = value.whole;
  return 0;
}
