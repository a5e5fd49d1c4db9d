for name in a b; do $CC $CFLAGS -shared -fPIC plug_$name.c $LDFLAGS -o "$1/$name.so"; done
$CC $CFLAGS t.c $LDFLAGS -ldl -o "$1/t"
