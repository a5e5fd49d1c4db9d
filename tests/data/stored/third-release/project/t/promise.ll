@count = global i32 0

define i32 @next() memory(none) {
  %old = load volatile i32, ptr @count
  ret i32 %old
}

define i32 @main() {
  %value = call i32 @next()
  ret i32 %value
}
