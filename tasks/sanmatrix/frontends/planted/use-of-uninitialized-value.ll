; sanmatrix: finding use-of-uninitialized-value
@last = internal global ptr null

declare ptr @malloc(i64)
declare void @free(ptr)

define i32 @main() {
entry:
  %block = call ptr @malloc(i64 4)
  store volatile ptr %block, ptr @last
  %again = load volatile ptr, ptr @last
  %unset = load volatile i32, ptr %again
  %is_seven = icmp eq i32 %unset, 7
  br i1 %is_seven, label %seven, label %done
seven:
  store volatile ptr null, ptr @last
  br label %done
done:
  call void @free(ptr %block)
  ret i32 0
}
