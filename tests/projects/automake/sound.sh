./subject sound
