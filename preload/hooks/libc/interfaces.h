/* The network interfaces, as the job sees them. */
#pragma once

/* Asks on ranktrace's own behalf. It allocates, so it is not for signal handlers. */
void interfaces_record(void);
