/* Asks the driver which GPU is meant. None of these calls initialises it or creates a context. */
#pragma once

/* The device that a new communicator would get. */
int gpu_current_device(void);

/* Records which GPU a device is, once the driver knows. */
void gpu_record(int device);

/* Records the driver's release and the CUDA runtime. NCCL must have made a communicator, and so have
 * initialised the driver and NVML. */
void gpu_record_software(void);
