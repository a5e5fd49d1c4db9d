; Both parameters point to one word.
@word = internal global i32 0

define internal void @set_both(ptr noalias %one, ptr %other) noinline {
  store i32 1, ptr %one
  store i32 2, ptr %other
  ret void
}

define i32 @main() {
  call void @set_both(ptr @word, ptr @word)
  ret i32 0
}
