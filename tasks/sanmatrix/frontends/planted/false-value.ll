; The parameter must be defined.
define internal void @take(i32 noundef %number) noinline {
  ret void
}

define i32 @main() {
  call void @take(i32 undef)
  ret i32 0
}
