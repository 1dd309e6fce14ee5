"""What the families share: row blocks, threads, kernels, columns by name and input checks."""
