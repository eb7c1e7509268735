# All processes on one machine: one for each GPU. With no GPU they run on the CPU.
# There is no mixed_precision here, since training.precision decides.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
