; A tail call may reuse the frame that holds its argument.
define internal void @clear(ptr %word) noinline {
  store volatile i32 0, ptr %word
  ret void
}

define i32 @main() {
  %word = alloca i32
  tail call void @clear(ptr %word)
  ret i32 0
}
