define i32 @main(i32 %count, ptr %words) {
  %sum = add nsw i32 %count, 2147483647
  %sign = icmp slt i32 %sum, 0
  br i1 %sign, label %done, label %done
done:
  ret i32 0
}
