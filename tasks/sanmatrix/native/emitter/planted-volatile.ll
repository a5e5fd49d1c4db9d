; For a cell that optimises, whose own level would delete the store of planted.ll.
declare i8* @malloc(i64)
declare void @free(i8*)

define i32 @main() {
  %block = call i8* @malloc(i64 4)
  call void @free(i8* %block)
  store volatile i8 1, i8* %block
  ret i32 0
}
