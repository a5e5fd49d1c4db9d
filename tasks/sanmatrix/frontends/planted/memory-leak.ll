; sanmatrix: finding memory-leak
@last = internal global ptr null

declare ptr @malloc(i64)

define i32 @main() {
entry:
  br label %lose
lose:
  %count = phi i32 [ 0, %entry ], [ %next, %lose ]
  %block = call ptr @malloc(i64 40)
  store volatile ptr %block, ptr @last
  %next = add i32 %count, 1
  %more = icmp ult i32 %next, 16
  br i1 %more, label %lose, label %done
done:
  store volatile ptr null, ptr @last
  ret i32 0
}
