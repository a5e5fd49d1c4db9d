./subject skips
