define i8 @f(i8 noundef %stop) {
entry:
  br label %head
head:
  %count = phi i8 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i8 %count, 2
  br i1 %more, label %body, label %join
body:
  %next = add i8 %count, 1
  %found = icmp eq i8 %count, %stop
  br i1 %found, label %join, label %head
join:
  %result = select i1 %more, i8 -1, i8 %count
  ret i8 %result
}
