#include <stdio.h>
int main(void) {
  fwrite("\xff\xfe"
         "4\0"
         "2\0"
         "\n\0",
         1, 8, stdout);
}
