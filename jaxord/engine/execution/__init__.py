"""Where and how kernels run: devices, threads, streams and processes."""
