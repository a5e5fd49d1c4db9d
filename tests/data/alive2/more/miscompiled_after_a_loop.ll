define i24 @f(i24 noundef %n, i32 noundef %k) {
entry:
  %dead = add i32 %k, 7
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%j, %loop]
  %j = add i32 %i, 1
  %more = icmp ult i32 %j, %k
  br i1 %more, label %loop, label %end
end:
  %below = add i24 %n, -1
  %lead = call i24 @llvm.ctlz.i24(i24 %below, i1 false)
  %bits = sub i24 24, %lead
  %pow = shl i24 1, %bits
  %big = icmp ugt i24 %n, 1
  %r = select i1 %big, i24 %pow, i24 1
  %five = icmp eq i32 %j, 6
  %s = select i1 %five, i24 %r, i24 0
  ret i24 %s
}
