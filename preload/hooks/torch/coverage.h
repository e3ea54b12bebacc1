/* Which of our hooks the loaded PyTorch has functions for. */
#pragma once

/* Records PyTorch's release, and which hooks have their targets in it. Does nothing until PyTorch is loaded,
 * or once that is recorded. */
void torch_record_coverage(void);
