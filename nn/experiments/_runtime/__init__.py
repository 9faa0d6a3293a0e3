"""What the experiments share: devices, threads and a layer's fast operations."""
