; sanmatrix: finding heap-use-after-free
@last = internal global ptr null
@seen = internal global i32 0

declare ptr @malloc(i64)
declare void @free(ptr)

define i32 @main() {
  %block = call ptr @malloc(i64 4)
  store volatile ptr %block, ptr @last
  store volatile i32 1, ptr %block
  call void @free(ptr %block)
  %again = load volatile ptr, ptr @last
  %stale = load volatile i32, ptr %again
  ; Valgrind does not check a load whose value is never used.
  store volatile i32 %stale, ptr @seen
  ret i32 0
}
