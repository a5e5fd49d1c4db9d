; LLVM 21.1.8 is wrong for this only once @width is inlined, and only where the width is no power of 2.
define i12 @f(i12 noundef %n) {
  %less = add i12 %n, -1
  %width = call i12 @width(i12 %less)
  %power = shl i12 1, %width
  %several = icmp ugt i12 %n, 1
  %rounded = select i1 %several, i12 %power, i12 1
  ret i12 %rounded
}

define internal i12 @width(i12 noundef %v) {
  %zeros = call i12 @llvm.ctlz.i12(i12 %v, i1 false)
  %width = sub i12 12, %zeros
  ret i12 %width
}
