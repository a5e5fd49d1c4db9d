; sanmatrix: exit 0
declare ptr @malloc(i64)
declare void @free(ptr)

define i32 @main() {
  %block = call ptr @malloc(i64 4)
  store volatile i32 42, ptr %block
  %value = load volatile i32, ptr %block
  call void @free(ptr %block)
  %code = sub i32 %value, 42
  ret i32 %code
}
