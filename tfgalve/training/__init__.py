"""The one training loop: its time budget, checkpoints, devices and TensorBoard logs."""
