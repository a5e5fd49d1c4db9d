/* Reads a freed block of a runtime's Rust heap. The macros name its allocator's entry points. */
#pragma clang diagnostic ignored "-Weverything"

#ifndef RUST_ALLOC
#define RUST_ALLOC "__rust_alloc"
#define RUST_DEALLOC "__rust_dealloc"
#endif

void *take(__SIZE_TYPE__ size, __SIZE_TYPE__ align) __asm__(RUST_ALLOC);
void give_back(void *block, __SIZE_TYPE__ size, __SIZE_TYPE__ align) __asm__(RUST_DEALLOC);

int main(void) {
  volatile char *volatile bytes = (char *)take(8, 8);
  give_back((void *)bytes, 8, 8);
  (void)bytes[0];
  return 0;
}
