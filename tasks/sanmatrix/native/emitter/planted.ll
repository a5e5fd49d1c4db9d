; A store after free, which an optimiser deletes. Older releases of LLVM need the typed pointers.
declare i8* @malloc(i64)
declare void @free(i8*)

define i32 @main() {
  %block = call i8* @malloc(i64 4)
  call void @free(i8* %block)
  store i8 1, i8* %block
  ret i32 0
}
