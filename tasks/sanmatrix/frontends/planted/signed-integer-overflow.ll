; The sum is poison, and the store uses it.
@large = global i32 2147483647

define i32 @main() {
  %value = load volatile i32, ptr @large
  %sum = add nsw i32 %value, 1
  store volatile i32 %sum, ptr @large
  ret i32 0
}
