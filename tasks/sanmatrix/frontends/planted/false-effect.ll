; The function is said to touch no memory, and counts its calls.
@calls = internal global i32 0

define internal void @count() noinline memory(none) {
  store volatile i32 1, ptr @calls
  ret void
}

define i32 @main() {
  call void @count()
  ret i32 0
}
