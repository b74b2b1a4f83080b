"""Arrays in, arrays out: derivatives, Newton steps, devices and compilation."""
