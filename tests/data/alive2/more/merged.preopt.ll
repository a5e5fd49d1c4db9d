define i8 @f(i8 %x) {
  %r = mul i8 %x, 2
  ret i8 %r
}
