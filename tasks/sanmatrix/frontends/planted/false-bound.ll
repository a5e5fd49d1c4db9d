; The global has 4 bytes.
@word = internal global i32 0
@pointer = internal global ptr @word

define internal void @take(ptr dereferenceable(16) %object) noinline {
  ret void
}

define i32 @main() {
  %object = load volatile ptr, ptr @pointer
  call void @take(ptr %object)
  ret i32 0
}
