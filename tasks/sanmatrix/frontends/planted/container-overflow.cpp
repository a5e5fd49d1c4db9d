/* sanmatrix: finding container-overflow */
#pragma clang diagnostic ignored "-Weverything"
#include <vector>

int main() {
  std::vector<long> stack(3);
  const volatile long *volatile top = &stack.back();
  stack.pop_back();
  return *top == 1;
}
