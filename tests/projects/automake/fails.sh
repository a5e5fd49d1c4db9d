./subject fails
