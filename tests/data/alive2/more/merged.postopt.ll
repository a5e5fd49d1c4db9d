@f = alias i8 (i8), ptr @g
define i8 @g(i8 %x) {
  %r = shl i8 %x, 2
  ret i8 %r
}
