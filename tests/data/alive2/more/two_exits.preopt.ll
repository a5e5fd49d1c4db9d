define i8 @f(i8 noundef %stop) {
entry:
  br label %head
head:
  %count = phi i8 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i8 %count, 2
  br i1 %more, label %body, label %done
body:
  %next = add i8 %count, 1
  %found = icmp eq i8 %count, %stop
  br i1 %found, label %join, label %head
done:
  br label %join
join:
  br i1 %more, label %end, label %counted
counted:
  br label %end
end:
  %result = phi i8 [ %count, %counted ], [ -1, %join ]
  ret i8 %result
}
