; sanmatrix: exit 0
define i32 @main() {
  ret i32 3
}
