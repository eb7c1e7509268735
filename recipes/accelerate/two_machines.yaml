# Run on both machines, with --machine_rank 0 or 1 and --main_process_ip set to the first one's address.
# The output folder must be on a file system that both see.
# There is no mixed_precision here, since training.precision decides.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 8  # in all
main_process_port: 29500
rdzv_backend: static
