"""What all adapters build on: patching, the job's device, values, and the process's lifetime."""
