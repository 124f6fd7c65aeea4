"""The job's processes, as /proc, the cgroup and the GPU driver show them."""
