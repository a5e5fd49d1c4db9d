./subject wraps
