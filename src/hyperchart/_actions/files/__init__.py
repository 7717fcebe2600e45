"""The files that actions declare: locking, preparing, pinning and restoring them."""
