#ifndef V
#define V 2
#endif

int rt(void) {
  static volatile int a[2];
  volatile int *volatile p = a;
  return V + p[0];
}
