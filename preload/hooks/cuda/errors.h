/* The CUDA runtime's calls that matter only when they fail. */
#pragma once

/* PyTorch calls cudaGetDevice many times for each kernel, and it matters only if CUDA cannot start. If it has
 * succeeded, this takes its hook out of the way. It may wait for the loader, as rebind_new_objects does. */
void cuda_stop_probing(void);
