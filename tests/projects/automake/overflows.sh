./subject overflows
