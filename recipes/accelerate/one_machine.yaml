# All processes on one machine: one for each GPU. With no GPU they run on the CPU.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: "no"  # training.precision decides
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
